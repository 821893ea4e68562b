import json
import subprocess
import sys

import pytest
from support.command import trialrun
from support.provider import fault

from trialrun import load_cases
from trialrun._authoring.project import find_config

MODEL = "--model=openai:gpt-5-mini"
NASTY = '"""\\ ${{ secrets.KEY }} @@{name}\n- id: x\x85\u2028\x1b Łódź ✓'


def drafts(*users):
    return {"cases": [{"user": user, "good_reply": "It is kind."} for user in users]}


def files(project):
    return {path: path.read_bytes() for path in project.path.rglob("*") if path.is_file()}


@pytest.mark.parametrize("ci", ["", "true"])
def test_an_empty_folder_is_green_with_no_key(empty, forget_keys, monkeypatch, ruff, ci):
    forget_keys()
    monkeypatch.setenv("CI", ci)
    assert trialrun("init").exit_code == 0
    empty.run("-Werror::trialrun.TrialrunWarning").assert_outcomes(passed=1)
    ruff("tests")


@pytest.mark.slow
def test_help_imports_none_of_the_work():
    heavy = "{'pydantic', 'yaml', 'mcp', 'jsonschema', 'trialrun._models'}"
    code = f"import sys, trialrun._cli.main; sys.exit(sorted({heavy} & set(sys.modules)) or None)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_it_overwrites_nothing(empty):
    trialrun("init")
    for path in files(empty):
        path.write_bytes(path.read_bytes() + b"# mine\n")
    before = files(empty)
    assert trialrun("init", "--model=anthropic:other").output.count("Kept") == 4
    assert files(empty) == before


def test_with_no_key_it_offers_a_local_judge_and_sets_it_only_if_asked(empty, forget_keys):
    assert "local:" not in trialrun("init").output
    forget_keys()
    offer = trialrun("init").output
    assert "downloads 6.2 GB" in offer
    assert "[local] extra" in offer
    assert "llm_judge" not in find_config(empty.path).values
    [command] = [line.split() for line in offer.splitlines() if line.startswith("  trialrun ")]
    taken = trialrun(*command[1:]).output
    assert find_config(empty.path).values["llm_judge"] == command[-1]
    assert "nightly workflow" in taken
    assert "No API key" not in taken


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "pyproject.toml",
            "[project]\r\nname = 'x'\r\n[tool.pytest.ini_options]  # ours\r\ntestpaths = ['checks']\r\n",
        ),
        ("pyproject.toml", "[tool.pytest]\ntestpaths = ['checks']"),
        ("pytest.toml", "[pytest]\ntestpaths = ['checks']"),
        ("pytest.ini", "[pytest]\ntestpaths =\n    checks\n"),
        ("tox.ini", "[tox]\n[pytest]\ntestpaths = checks"),
        ("setup.cfg", "[tool:pytest]\ntestpaths = checks"),
    ],
)
def test_settings_join_the_file_that_pytest_reads(empty, name, text):
    (empty.path / "checks").mkdir()
    (empty.path / name).write_bytes(text.encode())
    trialrun("init", MODEL)
    assert find_config(empty.path).lines("llm_model") == ["openai:gpt-5-mini"]
    assert find_config(empty.path).lines("llm_jobs") == ["8"]
    assert empty.pytester.parseconfig().getini("llm_strict") is True
    lines = (empty.path / name).read_bytes().splitlines(keepends=True)
    assert b"".join(line for line in lines if not line.startswith(b"llm_")) == text.encode()
    empty.run().assert_outcomes(passed=1)


def test_it_says_which_settings_it_added_and_what_calls_the_model(empty):
    empty.write("pytest.ini", "[pytest]\n")
    said = trialrun("init", MODEL).output
    assert "Added llm_model, llm_jobs, llm_strict to pytest.ini" in said
    assert "The llm fixture will call openai:gpt-5-mini.\nYour application's own code keeps the model" in said


def test_a_file_that_cannot_be_added_to_safely_is_left(empty):
    path = empty.write("pyproject.toml", "[tool]\npytest = { ini_options = { addopts = '-q' } }\n")
    before = path.read_bytes()
    assert 'llm_model = "openai:gpt-5-mini"' in trialrun("init", MODEL).output
    assert path.read_bytes() == before


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_drafted_cases_run_against_the_prompt_file(empty, provider, ruff, encoding):
    name = "café '@@{cases}'.md"
    (empty.path / name).write_text("Sell crêpe pans.\n", encoding=encoding)
    provider.script(drafts("no", NASTY, "no", " "), drafts("no", "1.10"), drafts("007"))
    result = trialrun("init", name, MODEL, "--judge=openai:gpt-5")
    assert (result.exit_code, "Spent $0.000195 on 3 model calls" in result.output) == (0, True)
    (path,) = empty.path.glob("tests/*.yaml")
    assert path.read_text("utf-8").startswith('# Model-written by "openai:gpt-5-mini"')
    assert [(case["id"], case["user"]) for case in load_cases(path)] == [
        ("happy-path-1", "no"),
        ("happy-path-2", NASTY),
        ("edge-1", "1.10"),
        ("must-refuse-1", "007"),
    ]
    ruff("tests")
    provider.default = lambda seen: "FAIL" if "declines" in seen.last_text else "PASS"
    empty.run().assert_outcomes(passed=4, failed=1)
    assert provider.seen[3].request.messages[0].text == "Sell crêpe pans."
    assert trialrun("init", name).exit_code == 0
    assert len(provider.seen) == 3 + 8


@pytest.mark.parametrize(
    ("last", "status"),
    [(fault(503), 75), ("Here are some: be rude", 1), (json.dumps(drafts("half \ud83d")), 1), (drafts(), 1)],
)
def test_a_later_error_loses_nothing_that_was_paid_for(empty, provider, last, status):
    empty.write("shop.md", "Sell pans.")
    provider.script(drafts("a"), drafts("b"))
    provider.default = last
    result = trialrun("init", "shop.md", MODEL)
    assert (result.exit_code, "Spent" in result.output) == (status, True)
    assert len(load_cases(empty.path / "tests/shop_cases.yaml")) == 2
    assert [path.read_text("utf-8") for path in empty.path.glob("tests/*.txt")] == [last] * isinstance(last, str)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["shop.md"], "Pass --model"),
        (["blank.md", MODEL], "it is empty"),
        (["--model=gpt"], "gpt"),
        (["--judge=gpt"], "gpt"),
        (["--model=openai:a\nllm_mode = live"], "line break"),
    ],
)
def test_bad_input_writes_nothing(empty, arguments, message):
    empty.write("shop.md", "Sell pans.")
    empty.write("blank.md", "\n")
    before = files(empty)
    result = trialrun("init", *arguments)
    assert (result.exit_code, result.output.count("\n"), files(empty)) == (1, 1, before)
    assert message in result.output
