import json

import pytest
from support.provider import Raw, fault

MANY = """
    @pytest.mark.parametrize("n", range(30))
    def test_it(llm, n):
        try: CALL
        except Exception: pass
"""
OURS = MANY.replace("CALL", "llm.complete('hi')")
DAILY = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}


@pytest.mark.parametrize(
    ("refusal", "said", "exit_status"),
    [
        (fault(401), "refused the API key", 1),
        (Raw({"error": {"details": [{"reason": "API_KEY_INVALID"}]}}, 400), "refused the API key", 1),
        (fault(429, code="insufficient_quota"), "ran out", 75),
        (Raw({"error": {"details": [DAILY, {"retryDelay": "9s"}]}}, 429), "ran out", 75),
        (fault(400, "Your credit balance is too low to access the API."), "ran out", 1),
        (fault(402), "ran out", 1),
    ],
)
def test_a_dead_key_or_spent_quota_ends_the_run_and_keeps_its_reports(project, provider, refusal, said, exit_status):
    provider.script("fine")
    provider.default = refusal
    project.tests(OURS)
    result = project.run("--junitxml=junit.xml", "--llm-json=run.json")
    result.assert_outcomes(passed=1, errors=1)
    assert (result.ret, project.requests, len(project.entries)) == (exit_status, 2, 1)
    assert [said in line for line in result.outlines if "stopping after" in line] == [True]
    assert project.junit() == {"test_it[0]": [], "test_it[1]": ["error"]}
    assert json.loads((project.path / "run.json").read_text())["exit_status"] == exit_status


def test_a_dead_key_ends_a_run_under_xdist(project, provider):
    provider.default = fault(401)
    project.tests(OURS)
    result = project.run("-n", "2", "--llm-model=ollama:m")
    assert (result.ret, result.text.count("stopping after"), project.record["exit_status"]) == (1, 1, 1)
    assert 1 <= project.requests == project.record["totals"]["errors"] == project.record["totals"]["tests"] <= 2


def test_the_users_sdk_ends_the_run_too(project, provider):
    provider.default = fault(401)
    project.tests(MANY.replace("CALL", "import openai; openai.OpenAI().responses.create(model='m', input='hi')"))
    project.run().assert_outcomes(errors=1)


def test_a_fallback_a_mock_a_stub_and_a_403_end_nothing(project, provider):
    provider.default = lambda seen: {"dead": fault(401), "barred": fault(403)}.get(seen.body["model"], "fine")
    project.tests("""
        import httpx2, openai
        pytestmark = pytest.mark.llm
        def ask(transport):
            openai.OpenAI(http_client=httpx2.Client(transport=transport)).responses.create(model="m", input="hi")
        def test_fallback():
            try: Model("openai:dead").complete("hi")
            except ProviderError: Model("openai:backup").complete("hi")
        def test_mock(llm):
            with mock_llm(ProviderError(status=401)), pytest.raises(ProviderError): llm.complete("hi")
        def test_stub():
            with pytest.raises(openai.AuthenticationError): ask(httpx2.MockTransport(lambda _: httpx2.Response(401)))
        def test_own_transport():
            class Refusing(httpx2.BaseTransport):
                def handle_request(self, request): return httpx2.Response(401)
            ask(Refusing())
        def test_barred(): Model("openai:barred").complete("hi")
        def test_last(llm): llm.complete("hi")
    """)
    result = project.run()
    result.assert_outcomes(passed=4, errors=2)
    assert "stopping after" not in result.text


def test_a_set_that_was_cut_short_neither_passes_nor_fails(project, provider):
    provider.script("bad", "bad", fault(401))
    project.tests("""
        @pytest.mark.llm(min_score=0.8)
        @pytest.mark.parametrize("n", range(30))
        def test_it(llm, n): assert llm.complete("hi") == "good"
    """)
    project.run("--llm-bless").assert_outcomes(xfailed=2, errors=1)
    assert [gate["outcome"] for gate in project.record["gates"]] == ["error"]
    assert not list(project.path.glob(".trialrun/golden/*"))


def test_a_dead_key_starts_no_more_overlapping_cases(project, provider):
    provider.default = fault(401)
    project.tests(OURS)
    result = project.run("--llm-jobs=4")
    assert (result.ret, result.text.count("stopping after"), project.record["totals"]["errors"]) == (1, 1, 1)
    assert project.requests < 15
