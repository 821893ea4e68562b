"""`trialrun blame`, on projects under git."""

import shutil

import pytest
from support.frozen import assert_holds_the_findings

from trialrun import ToolCall

ON_MODEL = """
def ask(messages):
    return Model("openai:gpt-5-mini").complete(messages=messages)
"""
# Importing an SDK takes longer than all the rest, so only some tests do.
ON_THE_SDK = """
import openai

def ask(messages):
    return openai.OpenAI().chat.completions.create(model="gpt-5-mini", messages=messages).choices[0].message.content
"""
SHOP = """
SYSTEM = "You answer for a shop. Returns are free for 30 days. Be brief.\\nNever name a rival."

def answer(question):
    return ask([{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}])

@pytest.mark.llm
def test_returns():
    assert "30 days" in answer("Returns?")

@pytest.mark.llm
def test_greets():
    assert answer("Hello")
"""


def echo_the_prompt(seen):
    return seen.request.messages[0].text


@pytest.fixture
def shop(request, repository, project, provider):
    provider.default = echo_the_prompt
    project.tests(getattr(request, "param", ON_MODEL) + SHOP)
    repository.record_and_commit()
    project.edit("free for 30 days. Be brief.", "free for 14 days. Be very brief.")
    return repository


on_the_sdk = pytest.mark.parametrize("shop", [ON_THE_SDK], ids=["sdk"], indirect=True)


def guilty(result):
    return [(edit["removed"], edit["added"], edit["breaks"]) for edit in result.findings["edits"] if edit["breaks"]]


@on_the_sdk
def test_it_names_the_edit_and_running_it_again_is_free(shop, project):
    project.run()
    result = shop.command("blame", "--yes")
    assert result.stdout.splitlines()[:-2] == [
        "Found 2 edits since HEAD in the requests of 1 failing test.",
        "blame runs them live with some edits undone. Their tools really run, with rules removed or put back.",
        "That should take about 24 model calls and $0.0016 (an estimate).",
        "",
        "This edit breaks 1 test:",
        "  In the system prompt:",
        "    - Returns are free for 30 days.",
        "    + Returns are free for 14 days.",
        "  It breaks:",
        "    test_it.py::test_returns  (0 of 4 trials pass with it, 4 without)",
        "",
        "No failure was traced to the other edit.",
    ]
    assert f" on {result.requests} model calls" in result.stdout.splitlines()[-1]
    assert result.exit_code == 0
    assert_holds_the_findings("blame", result.findings)
    again = shop.command("blame", "--yes")
    assert (again.findings, again.requests) == (result.findings, 0)


def test_an_edit_need_not_be_recorded_and_may_be_committed(shop, monkeypatch):
    shop.git("commit", "-qam", "Edit")
    monkeypatch.setenv("CI", "true")
    result = shop.command("blame", "--yes", "--against", "HEAD~1")
    assert [breaks for *_, breaks in guilty(result)] == [["test_it.py::test_returns"]]
    assert "1 unrecorded test passed live." in result.stdout


def test_nothing_is_spent_without_a_yes(shop):
    result = shop.command("blame")
    assert (result.exit_code, result.requests) == (1, 0)
    assert result.stdout.endswith("Nothing was spent. Pass --yes to go ahead without being asked.\n")


def test_a_spent_budget_is_unmeasured_and_the_next_run_goes_on(shop, project):
    project.run()
    first = shop.command("blame", "--yes", "--budget", "0.0005")
    assert (first.exit_code, guilty(first)) == (1, [])
    assert "Unmeasured (1 test):\n  The budget is spent." in first.stdout
    assert 0 < first.requests * 0.000065 <= 0.0005
    second = shop.command("blame", "--yes")
    assert guilty(second)
    assert f"{first.requests} more came from recordings" in second.stdout


def test_a_model_that_has_changed_is_not_the_prompt(shop, project, provider):
    provider.default = lambda seen: "No."
    project.run()
    result = shop.command("blame", "--yes")
    assert "Not the prompt (1 test):\n  It fails with every edit undone. The model may have changed" in result.stdout
    assert not guilty(result)


def test_a_changed_assertion_is_not_the_prompt_and_an_old_failure_costs_nothing(shop, project):
    project.edit('"30 days" in', '"60 days" in')
    project.run()
    result = shop.command("blame", "--yes")
    assert "It fails with every edit undone, even on the replies recorded at HEAD." in result.stdout
    assert (result.exit_code, result.requests) == (0, 3)
    shop.git("commit", "-qam", "Red")
    project.edit("Never name", "Do not name")
    result = shop.command("blame", pytest_arguments=["-k", "returns"])
    assert (result.stdout.splitlines()[:2], result.requests) == (
        ["Failing already (1 test):", "  It failed at HEAD too."],
        0,
    )


def test_a_difference_outside_the_prompts_is_named(shop, project, provider):
    provider.default = lambda seen: "No."
    project.edit("gpt-5-mini", "gpt-5-nano")
    project.run()
    assert "Its request also differs in the model, which blame does not undo." in shop.command("blame", "--yes").stdout


@on_the_sdk
def test_a_missing_key_is_not_a_failure(shop, project, forget_keys):
    project.run()
    forget_keys()
    result = shop.command("blame", "--yes")
    assert [test["outcome"] for test in result.findings["tests"]] == ["unmeasured"]
    assert "OPENAI_API_KEY" in result.stdout


def test_one_edit_is_listed_once_and_keeps_each_tests_own_values(repository, project, provider):
    provider.default = echo_the_prompt
    project.ini(llm_ignore=r"\d\d:\d\d:\d\d", llm_redact=r"PIN-\d+")
    project.tests("""
    import time, uuid

    @pytest.mark.parametrize("name", ["Ann", "Bo", "Cy"])
    def test_it(llm, name, tmp_path):
        ticket, now = uuid.uuid4(), time.strftime("%H:%M:%S")
        system = f"It is {now}. Be kind. Give {name} 30 days for {ticket} in {tmp_path} with PIN-123."
        assert f"30 days for {ticket} in {tmp_path} with PIN-123" in llm.complete("Hi", system=system)
    """)
    repository.record_and_commit()
    project.edit("Be kind. Give {name} 30", "Be warm. Give {name} 14")
    result = repository.command("blame", "--yes")
    assert [len(edit["breaks"]) for edit in result.findings["edits"]] == [0, 3]
    assert "PIN-123" not in result.stdout + str(result.findings)


def test_skills_and_tool_descriptions_only_together(repository, project, provider):
    def model(seen):
        if seen.request.messages[-1].role == "user":
            return ToolCall("load_skill", {"name": "refunds"})
        is_misled = "at once" in seen.last_text and "any order" in seen.request.tools[0].description
        return "Refunded." if is_misled else "Which order?"

    provider.default = model
    project.write(
        "refunds/SKILL.md", "---\nname: refunds\ndescription: For refunds.\n---\nBe kind.\nRefund once sure.\n"
    )
    project.tests("""
    def refund(order: str) -> str:
        "Refund a paid order."

    @pytest.mark.llm
    async def test_it():
        agent = Agent("gemini:gemini-2.5-flash", tools=[refund], skills=[Skill.from_path("refunds")])
        assert "Which" in (await agent.arun("Refund me")).final_text
    """)
    repository.record_and_commit()
    project.edit("a paid order", "any order")
    project.edit(
        "refunds.\n---\nBe kind.\nRefund once sure", "all refunds.\n---\nBe kind.\nRefund at once", "refunds/SKILL.md"
    )
    result = repository.command("blame", "--yes")
    assert "These 2 edits break 1 test, only together:" in result.stdout
    assert [(edit["place"], bool(edit["breaks"])) for edit in result.findings["edits"]] == [
        ("the description of the skill refunds", False),
        ("the tool refund", True),
        ("the skill refunds", True),
    ]


def test_a_call_in_a_wider_fixture_is_made_afresh_for_each_trial(repository, project, provider):
    provider.default = echo_the_prompt
    project.tests("""
    @pytest.fixture(scope="session")
    def reply():
        return Model("anthropic:claude-haiku-4-5").complete("Hi", system="Say yes. Say please. Smile.")

    @pytest.mark.llm
    @pytest.mark.parametrize("word", ["yes", "please"])
    def test_it(reply, word):
        assert word in reply
    """)
    repository.record_and_commit()
    project.edit("Say yes. Say please. Smile.", "Say no. Say thanks. Grin.")
    assert guilty(repository.command("blame", "--yes")) == [
        ("Say yes.", "Say no.", ["test_it.py::test_it[yes]"]),
        ("Say please.", "Say thanks.", ["test_it.py::test_it[please]"]),
    ]


def test_a_prompt_that_quotes_an_earlier_reply_is_not_an_edit(repository, project, provider):
    provider.default = echo_the_prompt
    project.tests("""
    def test_it(llm):
        notes = llm.complete("Hi", system="Say yes. Smile.")
        assert "yes" in llm.complete("Go on", system=f"Write it up well. {notes}")
    """)
    repository.record_and_commit()
    project.edit("Say yes. Smile.", "Say no. Grin.")
    project.edit("up well", "up nicely")
    # The replay of the ref misses its first call, and must go on to the second.
    project.edit('"Hi",', '"Hi", temperature=0.5,')
    result = repository.command("blame", "--yes")
    assert len(result.findings["edits"]) == 3
    assert "unknown" not in result.stdout
    assert guilty(result) == [("Say yes.", "Say no.", ["test_it.py::test_it"])]


def test_what_stops_it_at_the_start_gets_one_line(shop, project):
    def said(*arguments):
        result = shop.command("blame", "--yes", *arguments)
        assert result.requests == 0
        return result.exit_code, result.output.splitlines()[0]

    shop.git("checkout", ".")
    assert said() == (0, "No llm test fails, so there is nothing to blame.")
    assert said("--against", "nope") == (
        1,
        "Error: git knows no commit 'nope'. Pass --against a branch, tag or commit where the tests passed.",
    )
    shop.git("rm", "-rq", ".trialrun/cassettes")
    shop.git("commit", "-qm", "Forget")
    assert said() == (
        1,
        "Error: HEAD has no recordings, which blame reads the old prompts from. Commit .trialrun while the tests pass.",
    )
    shutil.move(project.path / ".git", project.path / "was-git")
    assert said() == (
        1,
        "Error: This folder is not in a git repository, and blame needs one to find the old prompts.",
    )
