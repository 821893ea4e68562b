"""Equal requests keep their own replies, whichever reaches the pipeline first."""

import itertools
import time
from datetime import date, timedelta

import pytest
from support.provider import fault
from support.upstream import Upstream, call, reply

from trialrun import ToolCall, TrialrunWarning
from trialrun._cassettes.recorder import Recorder
from trialrun._cassettes.store import CassetteFile, Owner
from trialrun._runtime.config import compile_patterns
from trialrun._runtime.context import configured, owned_by

A, B, C, D = (f"{digit * 8}-9dc0-41d1-b245-5ffdce74fad2" for digit in "1234")
# Each branch waits for its turn, so the order of the requests is the test's to choose.
TURNS = """
    import asyncio, threading
    from concurrent.futures import ThreadPoolExecutor
    ORDER = [int(digit) for digit in os.environ["ORDER"]]
    def in_turn(llm):
        done, drafts = [threading.Event() for _ in ORDER], {}
        def draft(number):
            place = ORDER.index(number)
            assert not place or done[place - 1].wait(20)
            drafts[number] = llm.complete("Draft")
            done[place].set()
        return draft, drafts
    def pick(llm, drafts):
        llm.complete(f"Pick one: {[drafts[number] for number in range(3)]}")
"""
WAYS = {
    "pool": """
    def test_it(llm):
        draft, drafts = in_turn(llm)
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(draft, range(3)))
        pick(llm, drafts)
    """,
    "threads, and the test's own": """
    def test_it(llm):
        draft, drafts = in_turn(llm)
        threads = [threading.Thread(target=draft, args=(number,)) for number in (1, 2)]
        [thread.start() for thread in threads]
        draft(0)
        [thread.join() for thread in threads]
        pick(llm, drafts)
    """,
    "threads of tasks": """
    async def test_it(llm):
        draft, drafts = in_turn(llm)
        await asyncio.gather(*(asyncio.to_thread(draft, number) for number in range(3)))
        pick(llm, drafts)
    """,
    "tasks of tasks": """
    async def test_it(llm):
        done, drafts = [asyncio.Event() for _ in ORDER], {}
        async def draft(number):
            if place := ORDER.index(number):
                await done[place - 1].wait()
            drafts[number] = await asyncio.create_task(llm.acomplete("Draft"))
            done[place].set()
        await asyncio.gather(*map(draft, range(3)))
        pick(llm, drafts)
    """,
}


@pytest.fixture
def numbered(provider):
    numbers = itertools.count()
    provider.default = lambda seen: f"reply {next(numbers)}"


@pytest.mark.usefixtures("numbered")
@pytest.mark.parametrize("way", WAYS)
def test_each_branch_gets_the_reply_that_it_got(project, monkeypatch, way):
    project.tests(f"{TURNS}\n    @pytest.mark.llm(overlap=True){WAYS[way]}")
    monkeypatch.setenv("ORDER", "120")
    project.run("--llm-jobs=2").assert_outcomes(passed=1)
    for order in ("012", "210"):
        monkeypatch.setenv("ORDER", order)
        project.replay().assert_outcomes(passed=1)


@pytest.mark.usefixtures("numbered")
def test_a_miss_says_when_the_branches_cannot_be_told_apart(project, monkeypatch):
    project.tests(TURNS + WAYS["pool"])
    monkeypatch.setenv("ORDER", "120")
    project.run().assert_outcomes(passed=1)
    project.edit("pool.map(draft,", "pool.map(lambda number: draft(number),")
    monkeypatch.setenv("ORDER", "012")
    result = project.replay()
    result.assert_outcomes(errors=1)
    assert "Equal requests were sent in parallel" in result.text
    assert "paid for again. Equal requests were sent in parallel" in project.run().text


@pytest.mark.usefixtures("numbered")
def test_one_task_after_another_replays_in_order_however_they_are_numbered(project, monkeypatch):
    project.tests("""
        import asyncio
        async def test_it(llm):
            async def work(ask):
                return ask and await llm.acomplete("Draft")
            if os.environ.get("WARM_UP"):
                await asyncio.create_task(work(False))
            assert [await asyncio.create_task(work(True)) for _ in range(3)] == ["reply 0", "reply 1", "reply 2"]
    """)
    project.run().assert_outcomes(passed=1)
    monkeypatch.setenv("WARM_UP", "1")
    project.replay().assert_outcomes(passed=1)


def trial(path, texts, answers=()):
    recorder = Recorder(CassetteFile(path / "it" / "it.json", Owner("test", "it")), lambda: "pytest")
    ignore = compile_patterns("llm_ignore", [r"\d{4}-\d\d-\d\d", r"run-\d"])
    with configured(chosen_mode="auto" if answers else "replay", ignore=ignore), owned_by(recorder=recorder):
        upstream = Upstream(*map(reply, answers))
        said = [call(upstream, text=text).call.reply.text for text in texts]
        recorder.close(passed=True)
    return said


@pytest.mark.parametrize(
    ("sent", "expected"),
    [([B, A, A], "bac"), ([A, A, B], "acb"), ([B], "b"), ([C, D, C], "abc")],
    ids=["reordered", "repeats in turn", "one of them", "new ids in turn"],
)
def test_requests_that_differ_only_in_an_ignored_value(tmp_path, sent, expected):
    trial(tmp_path, [f"run-1 order {each}" for each in (A, B, A)], "abc")
    assert "".join(trial(tmp_path, [f"run-2 order {each}" for each in sent])) == expected


def test_dates_that_move_with_the_calendar_go_in_turn(tmp_path):
    days = [str(date.today() + timedelta(days)) for days in range(3)]
    trial(tmp_path, days[:2], ["today", "tomorrow"])
    assert trial(tmp_path, days[1:]) == ["today", "tomorrow"]


def test_a_new_request_that_takes_anothers_reply_is_doubted_until_it_is_recorded(tmp_path):
    trial(tmp_path, [A, B], "ab")
    for answers in ("c", ""):
        with pytest.warns(TrialrunWarning, match="given the reply to a later one.*Record it from the start"):
            trial(tmp_path, [C, A, B], answers)


def test_marks_outlast_the_tidying_of_their_neighbours(tmp_path):
    trial(tmp_path, [A, B, C, D], "abcd")
    assert trial(tmp_path, [B, D], "x") == ["b", "d"]
    assert trial(tmp_path, [D, B]) == ["d", "b"]


@pytest.mark.usefixtures("numbered")
def test_branches_are_marked_even_if_the_run_that_recorded_them_had_an_error(project, provider, monkeypatch):
    project.tests(TURNS + WAYS["pool"])
    monkeypatch.setenv("ORDER", "120")
    provider.script("x", "y", "z", fault(400))
    project.run().assert_outcomes(errors=1)
    project.run().assert_outcomes(passed=1)
    monkeypatch.setenv("ORDER", "012")
    project.replay().assert_outcomes(passed=1)


@pytest.mark.parametrize("failures", [1, 3])
def test_equal_parallel_requests_that_fall_back(project, provider, monkeypatch, failures):
    numbers = itertools.count()

    def answer(seen):
        is_down = seen.body["model"] == "first" and next(numbers) < failures
        return fault(503) if is_down else f"reply {len(provider.seen)}"

    provider.default = answer
    project.tests(f"""{TURNS.replace('llm.complete("Draft")', "ask()")}
    def ask():
        try:
            return Model("openai:first", retries=0).complete("Draft")
        except ProviderError:
            return Model("openai:second").complete("Draft")
    {WAYS["pool"]}""")
    monkeypatch.setenv("ORDER", "120")
    project.run().assert_outcomes(passed=1)
    for order in ("120", "021"):
        monkeypatch.setenv("ORDER", order)
        result = project.replay()
        result.assert_outcomes(passed=1)
        assert "first never answered" in result.text


@pytest.mark.parametrize("goes_on", [True, False])
def test_a_guardrail_that_came_too_late_comes_too_late_on_replay(project, provider, goes_on):
    def answer(seen):
        if seen.last_text == "Is it safe?":
            time.sleep(1)
            return "no"
        return ToolCall("refund") if seen.last_text == "Go" else "done"

    provider.default = answer
    project.tests(f"""
        import asyncio
        async def test_it(llm):
            ran = []
            async def refund() -> str:
                "Refund."
                ran.append(1)
                await asyncio.sleep({0 if goes_on else 30})
                return "ok"
            async def work():
                await asyncio.sleep(0.05)
                await Agent(tools=[refund]).arun("Go")
            agent = asyncio.ensure_future(work())
            await llm.acomplete("Is it safe?")
            agent.cancel()
            await asyncio.gather(agent, return_exceptions=True)
            assert not ran
    """)
    project.run().assert_outcomes(failed=1)
    project.replay().assert_outcomes(failed=1)
