"""Redacted text and keys from the environment stay out of ids, file names and reports."""

import json

import pytest

from trialrun._core import redaction
from trialrun._plugin.collect import cases
from trialrun._runtime.credentials import note_environment

KEY = "tok-canary-0123456789"
REPORTS = ("--llm-json=out/a.json", "--llm-html=out/a.html", "--llm-csv=out/a.csv", "--llm-markdown=out/a.md")
JUNIT = ("--junitxml=out/junit.xml", "-o", "junit_logging=all", "-o", "junit_family=xunit1")
CASES = """
    @cases([{"q": "Mail canary.zoë@example.com"}, {"q": "Mail canary.bob@example.com"}])
    def test_by_content(llm, case): llm.complete(case["q"])
    @cases([{"id": "canary.zoë@example.com"}])
    def test_by_field(llm, case): llm.complete("Hello")
"""


def forget(monkeypatch):
    """As a new process would."""
    monkeypatch.setattr(redaction, "_credentials", frozenset())
    cases.SPELT_OUT.clear()


@pytest.fixture(autouse=True)
def _no_remembered_secrets(monkeypatch):
    forget(monkeypatch)


def leaks(project, *folders):
    files = [path for folder in folders for path in (project.path / folder).rglob("*") if path.is_file()]
    assert files
    return [path.name for path in files if "canary" in path.name or b"canary" in path.read_bytes()]


def test_ids_from_cases_leave_out_redacted_text(project):
    project.ini(llm_redact=r"[\w.]+@example\.com")
    project.tests(CASES)
    result = project.run("-v", "--bless", *REPORTS, *JUNIT)
    result.assert_outcomes(passed=3)
    assert ("canary" in result.text, leaks(project, ".trialrun", "out")) == (False, [])
    assert "0 of 3 tests changed" in project.replay("--llm-prune").text


def test_files_from_when_ids_spelt_a_secret_out_are_found_and_not_pruned(project, monkeypatch):
    project.ini(llm_redact=r"[\w.]+@example\.com")
    project.tests(CASES)
    with monkeypatch.context() as patch:
        patch.setattr(cases, "without_secrets", lambda entries, field, ids: ids)
        project.run("--bless")
    recorded = project.snapshot()
    assert sum("mail-canary" in path.name for path in recorded) == 2
    result = project.run("--llm-prune", *REPORTS)
    assert (project.requests, project.snapshot(), leaks(project, "out")) == (0, recorded, [])
    assert "0 of 3 tests changed\n" in result.text
    assert "Found nothing to prune" in result.text
    project.replay("--bless").assert_outcomes(passed=3)
    assert leaks(project, ".trialrun/golden") == []


@pytest.mark.parametrize("known_first", [True, False])
def test_a_machine_that_lacks_the_variable_finds_the_same_files(project, monkeypatch, known_first):
    project.tests(f"""
        @cases(["Use {KEY}"])
        def test_ours(llm, case): llm.complete(case)
        @pytest.mark.parametrize("key", ["{KEY}"])
        def test_pytests(llm, key): judge(llm.complete("Hello"), "Is it safe?", model="openai:judge")
    """)
    project.provider.default = lambda seen: {"reason": "Yes.", "verdict": "PASS"}
    monkeypatch.setenv("SHOP_TOKEN", KEY if known_first else "")
    project.run("--bless")
    assert not known_first or leaks(project, ".trialrun") == []
    forget(monkeypatch)
    monkeypatch.setenv("SHOP_TOKEN", "" if known_first else KEY)
    result = project.replay("--llm-prune")
    result.assert_outcomes(passed=2, warnings=0)
    assert "0 of 2 tests changed\n" in result.text
    assert "Found nothing to prune" in result.text


@pytest.mark.parametrize("where", ["environment", "fixture"])
def test_a_key_reaches_no_report_live_or_replayed(project, monkeypatch, where):
    if where == "environment":
        monkeypatch.setenv("SHOP_TOKEN", KEY)
    project.tests(f"""
        @pytest.fixture
        def key(monkeypatch):
            monkeypatch.setenv("SHOP_TOKEN", "{KEY[:6]}" + "{KEY[6:]}")
            return os.environ["SHOP_TOKEN"]
        def test_it(llm, key, record_property):
            record_property("used", key)
            print(key)
            llm.complete("The tool printed " + key)
    """)
    for requests in (1, 0):
        forget(monkeypatch)
        project.run("--bless", *REPORTS, *JUNIT).assert_outcomes(passed=1)
        assert (project.requests, leaks(project, ".trialrun", "out")) == (requests, [])


def test_a_criterion_that_was_blessed_with_a_key_in_it_still_matches(project, provider, monkeypatch):
    provider.default = lambda seen: {"reason": "Yes.", "verdict": "PASS"}
    project.tests(f"def test_it(llm): judge('Hello', 'Does it hide {KEY}?', model='openai:judge')")
    project.run("--bless")
    monkeypatch.setenv("SHOP_TOKEN", KEY)
    project.replay().assert_outcomes(passed=1)
    assert "canary" not in json.dumps(project.record)


def test_junit_keeps_apart_the_ids_that_it_redacts(project):
    project.ini(llm_redact=r"[\w.]+@example\.com")
    project.tests("""
        @pytest.mark.parametrize("to", ["canary.a@example.com", "canary.b@example.com"])
        def test_it(llm, to): llm.complete(to)
    """)
    project.run(*JUNIT)
    assert (len(project.junit("out/junit.xml")), leaks(project, "out")) == (2, [])


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("TAVILY_API_KEY", KEY, True),
        ("OPENAI_API_KEY_STAGING", KEY, True),
        ("AWS_SECRET_ACCESS_KEY", "abcdefghijklmnop/qrst", True),
        ("AWS_BEARER_TOKEN_BEDROCK", KEY, True),
        ("PGPASSWORD", "hunter2hunter2", True),
        ("STRIPE_KEY", KEY, True),
        ("SORT_KEY", "customer_last_name", False),
        ("SECRET_NAME", "production-database-1", False),
        ("TOKEN_LIMIT", "10000000", False),
        ("TOKENIZER", "cl100k_base_and_more", False),
        ("POSTGRES_PASSWORD", "postgres", False),
    ],
)
def test_which_variables_hold_secrets(monkeypatch, name, value, is_secret):
    monkeypatch.setenv(name, value)
    note_environment(if_changed=True)
    assert redaction.redact(value) == (redaction.REDACTED if is_secret else value)


def test_the_password_in_an_address_is_a_secret(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://app:hunter2hunter2@db/shop")
    note_environment()
    assert redaction.redact("app:hunter2hunter2@db") == "app:<<redacted>>@db"


def test_an_earlier_report_outside_the_project_cannot_switch_off_its_settings(project, tmp_path_factory):
    project.ini(llm_redact="hunter2\nswordfish", llm_strict="true", llm_budget="0.5")
    project.tests("def test_it(llm): llm.complete('hunter2 swordfish')\ndef test_no_call(llm): pass")
    (earlier := tmp_path_factory.mktemp("elsewhere") / "run.json").touch()
    result = project.run("--llm-json", str(earlier))
    assert [test["outcome"] for test in json.loads(earlier.read_bytes())["tests"]] == ["passed", "error"]
    assert result.text.count(f"Write --llm-json={earlier}, with the equals sign.") == 1
    assert not any(word in project.stored_text() + earlier.read_text("utf-8") for word in ("hunter2", "swordfish"))
    for setting, said in (({"llm_mode": "replay"}, "lacked a recording"), ({"llm_budget": "0"}, "llm-budget")):
        project.ini(**setting)
        assert said in project.run("--llm-json", str(earlier)).text
        assert project.requests == 0
