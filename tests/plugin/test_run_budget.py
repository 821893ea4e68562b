import json

import pytest

from trialrun import Usage

LOOP = """
    import anthropic
    USER = [{"role": "user", "content": "hi"}]
    @pytest.mark.llm(budget=BUDGET, runs=2)
    def test_it():
        try:
            for turn in range(TURNS):
                anthropic.Anthropic().messages.create(model="m", max_tokens=20, messages=USER)
        except Exception:
            pass
"""


@pytest.mark.parametrize(
    ("budget", "turns", "failure"),
    [
        ("Budget(calls=2)", 2, None),
        ("Budget(calls=2)", 9, "would pass Budget(calls=2): 2 calls used"),
        ("0.25", 9, "would pass Budget(usd=0.25): $0.240000 used"),
        ("0.1", 1, "Calls used $0.120000, which is over Budget(usd=0.1)"),
    ],
)
def test_the_markers_budget_is_fresh_for_each_trial_and_cannot_be_swallowed(project, budget, turns, failure):
    project.ini(llm_prices="m 1000 1000")
    project.tests(LOOP.replace("BUDGET", budget).replace("TURNS", str(turns)))
    for run in (project.run, project.replay):
        result = run()
        result.assert_outcomes(**{"failed" if failure else "passed": 1})
        assert (failure or "") in result.text
        assert project.record["totals"]["calls"] == 2 * min(turns, 2)


@pytest.mark.parametrize(("marker", "flags"), [("budget=1", []), ("", ["--llm-budget=1"])])
def test_a_dollar_cap_refuses_an_unpriced_model(project, marker, flags):
    project.tests(f"@pytest.mark.llm(model='openai:in-house', {marker})\ndef test_it(llm): llm.complete('hi')")
    result = project.run(*flags)
    result.assert_outcomes(errors=1)
    assert project.requests == 0
    assert "Add the line `in-house INPUT OUTPUT`" in result.text


@pytest.mark.parametrize("flags", [[], ["-n", "2"]])
def test_the_run_budget_holds_across_workers_and_concurrent_calls(project, provider, flags):
    provider.usage = Usage(1, 100)
    provider.default = "PASS"
    project.ini(llm_model="openai:m", llm_prices="m 0 1000")
    project.tests("""
        import asyncio
        @pytest.mark.llm
        @pytest.mark.parametrize("n", range(4))
        async def test_it(n):
            model = Model("openai:m", max_tokens=100)
            calls = [model.acomplete("hi") for _ in range(3)] + [ajudge("text", "Fine?", model=model)]
            await asyncio.gather(*calls, return_exceptions=True)
    """)
    result = project.run("--llm-budget=0.7", *flags)
    assert (result.ret, project.requests, project.record["totals"]["spent_usd"]) == (1, 7, 0.7)
    assert "would pass --llm-budget=0.7" in result.text
    assert project.record["totals"]["failed"] == 0
    project.run("--llm-budget=0.9", *flags).assert_outcomes(passed=4)
    project.run("--llm-budget=0").assert_outcomes(passed=4)


def test_overlapping_calls_with_no_output_limit_do_not_pass_the_cap_together(project, provider):
    provider.usage = Usage(1, 400)
    project.ini(llm_model="openai:m", llm_prices="m 0.001 1000")
    project.tests("@pytest.mark.parametrize('n', 'abcdefgh')\ndef test_it(llm, n): llm.complete(n)")
    result = project.run("--llm-budget=0.7", "--llm-jobs=8")
    result.assert_outcomes(passed=2, errors=6)
    assert "That is over --llm-budget=0.7" in result.text
    assert "Set max_tokens on any call that lacks it." in result.text
    assert "E   trialrun.BudgetExceeded: " in result.text


def test_a_guess_at_an_open_streams_cost_holds_up_no_call_of_its_own_trial(project):
    project.tests("""
        import openai
        def test_it(llm):
            user = [{"role": "user", "content": "hi"}]
            stream = openai.OpenAI().chat.completions.create(model="gpt-5-mini", messages=user, stream=True)
            llm.complete("meanwhile")
            list(stream)
    """)
    project.run("--llm-budget=0.002", "--timeout=60", plugins=["timeout"]).assert_outcomes(passed=1)


@pytest.mark.parametrize("value", ["", "-1", "nan", "two"])
def test_a_bad_run_budget_is_a_usage_error(project, value):
    assert "take dollars" in project.run(f"--llm-budget={value}").text


def test_the_trace_flag_covers_every_worker_and_starts_afresh(project):
    project.tests("""
        @pytest.mark.llm(runs=2)
        @pytest.mark.parametrize("n", range(3))
        def test_it(llm, n): llm.complete("x" * 100_000)
    """)
    for _ in range(2):
        project.run("--llm-trace=logs/run.jsonl", "-n", "2")
    lines = [json.loads(line) for line in (project.path / "logs/run.jsonl").read_text().splitlines()]
    assert sorted((line["test"][-2], line["trial"]) for line in lines) == [(n, t) for n in "012" for t in (1, 2)]
    assert {line["run"] for line in lines} == {project.record["run"]}


def test_a_fixtures_budget_reaches_a_test_whose_loop_started_before_it(project):
    project.tests("""
        @pytest.fixture
        def anyio_backend(): return "asyncio"
        @pytest.fixture
        async def client(): yield
        @pytest.fixture
        def limit():
            with Budget(calls=1): yield
        @pytest.mark.anyio
        async def test_it(llm, client, limit):
            await llm.acomplete("hi")
            with pytest.raises(BudgetExceeded): await llm.acomplete("hi")
        def test_next(llm): llm.complete("hi")
    """)
    project.run().assert_outcomes(passed=2)


@pytest.mark.skipif(pytest.version_tuple[:2] < (9, 2), reason="Earlier versions want the numbers in quotes")
@pytest.mark.parametrize(("budget", "outcome"), [("2.5", "passed"), ('"$1"', "passed"), ("0", "errors")])
def test_numbers_in_pytests_own_toml_table_are_read(project, budget, outcome):
    (project.path / "pytest.ini").unlink()
    project.write(
        "pyproject.toml", f"[tool.pytest]\nllm_model = 'openai:gpt-5-mini'\nllm_jobs = 3\nllm_budget = {budget}"
    )
    project.tests("def test_it(llm): llm.complete('hi')")
    project.run().assert_outcomes(**{outcome: 1})
    assert project.record["jobs"] == 3
