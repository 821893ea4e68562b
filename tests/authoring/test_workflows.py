"""The workflows that `trialrun init` writes. Their shell steps run as written, with a bare repository for GitHub."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from support.command import trialrun
from support.project import OTHER_PLUGINS
from support.records import result, run_of, trial

from trialrun._authoring import source
from trialrun._authoring.project import find_config
from trialrun._results.serialization import encode

needs_bash = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("git"), reason="The runner is Linux")


def workflow(folder, name="drift"):
    return yaml.safe_load((folder / f".github/workflows/llm-{name}.yml").read_text("utf-8"))


def step(folder, job, title, name="drift"):
    return next(each for each in workflow(folder, name)["jobs"][job]["steps"] if each.get("name") == title)


def bash(script, folder, tools=None, **env):
    path = os.pathsep.join(map(str, filter(None, [tools, Path(sys.executable).parent, os.environ["PATH"]])))
    env = os.environ | {"PATH": path, "GIT_CONFIG_GLOBAL": os.devnull} | env
    return subprocess.run(["bash", "-ec", script], cwd=folder, env=env, capture_output=True, text=True, check=False)


def fake(folder, name, script):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return folder


def test_only_the_nightly_test_job_has_keys_and_only_keep_can_push(empty, monkeypatch):
    for name in ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    trialrun("init", "--model=anthropic:${{ secrets.X }}", "--judge=gemini:pro")
    replay, drift = workflow(empty.path, "tests"), workflow(empty.path)
    # Tests of a server that use no model have no marker, and must run too.
    assert step(empty.path, "test", "Test", "tests")["run"].startswith("python -m pytest --llm-mode replay ")
    live = step(empty.path, "test", "Test")
    assert "--llm-mode live --llm-budget 2" in live["run"]
    assert list(live["env"]) == ["ANTHROPIC_API_KEY", "GOOGLE_API_KEY"]
    assert ("secrets." in str(replay), "secrets.X" in str(drift)) == (False, False)
    assert [name for name, job in drift["jobs"].items() if "secrets." in str(job)] == ["test"]
    assert {name: job.get("permissions", drift["permissions"]) for name, job in drift["jobs"].items()} == {
        "test": {"contents": "read"},
        "keep": {"contents": "write"},
        "trend": {"contents": "read"},
        "pages": {"pages": "write", "id-token": "write"},
    }
    assert "python" not in str(drift["jobs"]["keep"])
    assert drift["jobs"]["keep"]["if"].startswith("${{ !cancelled() &&")
    assert "vars.TRIALRUN_PAGES == 'true'" in drift["jobs"]["pages"]["if"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_actionlint_accepts_them(empty):
    empty.write("package.json", "{}")
    trialrun("init")
    files = list(empty.path.glob(".github/workflows/*"))
    checked = subprocess.run(["actionlint", *files], capture_output=True, text=True, check=False)
    assert (len(files), checked.returncode, checked.stdout) == (2, 0, "")


def run_step(folder, name, title, tools=None, **given):
    """As a runner would: with `CI`, and with no key but what the workflow passes on from `given`."""
    found = step(folder, "test", title, name)
    wanted = workflow(folder, name)["env"] | found.get("env", {})
    env = {key: given.get(re.fullmatch(r"\$\{\{ \w+\.(\w+) }}", value)[1], "") for key, value in wanted.items()}
    runner = {"CI": "true", "RUNNER_TEMP": ".", "GITHUB_PATH": "path", "GITHUB_STEP_SUMMARY": "summary"}
    hidden = " ".join(key for key in os.environ if key.startswith("OPENAI_") and key not in env)
    return bash(f"unset {hidden}\n{found['run']}", folder, tools, **env, **runner)


@needs_bash
def test_both_run_as_written_behind_a_gateway_and_beside_a_copy_of_trialrun(empty, provider, monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", " ".join(f"-pno:{name}" for name in OTHER_PLUGINS))
    empty.ini(llm_model="openai:shop-prod", llm_prices="shop-prod 1 2")
    empty.write("libs/copy/tests/test_own.py", "import a_development_dependency\n")
    empty.tests("def test_it(llm): assert llm.complete('Hi')", "tests/test_shop.py")
    assert "secrets OPENAI_API_KEY, OPENAI_BASE_URL." in trialrun("init").output
    empty.run("tests").assert_outcomes(passed=2)
    given = {"TRIALRUN_SOURCE": "libs/copy[local]", "OPENAI_API_KEY": "sk-for-the-gateway"}
    unset = run_step(empty.path, "drift", "Test", fake(empty.path / "bin", "python", "echo ran"), **given)
    assert (unset.stdout, "OPENAI_BASE_URL: Set this secret to the address" in unset.stderr) == ("", True)
    for name, live in (("tests", 0), ("drift", 1)):
        for title in ("Check TRIALRUN_SOURCE", "Test", "Summarise"):
            done = run_step(empty.path, name, title, **given, OPENAI_BASE_URL=f"{provider.url}/v1")
            assert done.returncode == 0, done.stdout + done.stderr
        assert len(provider.seen) == 1 + live
    assert provider.seen[-1].headers["authorization"] == "Bearer sk-for-the-gateway"
    assert (empty.path / "summary").read_text("utf-8").count("trialrun: 2 passed") == 2
    assert all((empty.path / name).exists() for name in ("llm-report.html", "llm-run.json"))


@pytest.fixture
def here(tmp_path, monkeypatch):
    """A function that writes files in an empty working directory, runs `init` there, and gives what it said."""
    (tmp_path / "app").mkdir()
    monkeypatch.chdir(tmp_path / "app")

    def init(files, *arguments):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text, encoding="utf-8")
        return trialrun("init", *arguments).output

    return init


@needs_bash
def test_a_source_that_is_unset_missing_or_only_a_name_stops_the_job_with_the_remedy(here):
    here({"trialrun/pyproject.toml": ""})
    for value in ("", "trialrun", "trialrun==0.1.0", "vendor/absent"):
        done = run_step(Path(), "tests", "Check TRIALRUN_SOURCE", TRIALRUN_SOURCE=value)
        assert done.returncode == 1
        assert done.stdout.startswith(f"::error::TRIALRUN_SOURCE must say where trialrun is, but is '{value}'. Set ")
    for value in ("./trialrun", "./trialrun[local]", "trialrun[local] @ git+https://example.com/a@1"):
        assert run_step(Path(), "tests", "Check TRIALRUN_SOURCE", TRIALRUN_SOURCE=value).returncode == 0


GIT = {"url": "https://me:password@example.com/a.git", "vcs_info": {"vcs": "git", "commit_id": "1a2b"}}
WHEEL = "vendor/trialrun-1.0-py3-none-any.whl"


@pytest.mark.skipif(os.name == "nt", reason="The paths are POSIX's")
@pytest.mark.parametrize(
    ("origin", "model", "commands"),
    [
        (GIT, "openai:a", ["git+https://example.com/a.git@1a2b"]),
        (GIT, "local:a/b", ["'trialrun[local] @ git+https://example.com/a.git@1a2b'"]),
        ({"url": "file:///my%20clone"}, "local:a/b", ["'/my clone'", f"'{WHEEL}[local]'"]),
        (GIT | {"url": "file:///clone"}, "openai:a", ["git+file:///clone@1a2b", WHEEL]),
        ({"url": "HERE/own.whl"}, "openai:a", ["./own.whl"]),
        ({}, "openai:a", ["path/to/trialrun", WHEEL]),
    ],
)
def test_it_prints_the_source_that_fits_how_trialrun_was_installed(here, monkeypatch, origin, model, commands):
    files = {"direct_url.json": json.dumps(origin).replace("HERE", Path.cwd().as_uri())}
    installed = SimpleNamespace(read_text=files.get, version="1.0")
    monkeypatch.setattr(source, "metadata", SimpleNamespace(distribution=lambda name: installed))
    said = here({"own.whl": ""}, f"--model={model}")
    assert re.findall(r"^  (?:python -m pip wheel .* vendor|gh variable set .* --body) (.*)", said, re.M) == commands


def test_a_copy_of_trialrun_is_found_wherever_it_is(here):
    assert "venv/" not in here({"venv/pyvenv.cfg": "", "venv/src/tr/src/trialrun/_plugin/entry.py": ""})
    Path("pytest.ini").unlink()
    said = here({"third party/tr/src/trialrun/_plugin/entry.py": "", "third party/tr/.git": ""})
    assert "--body 'third party/tr'" in said
    assert find_config(Path()).values["addopts"] == "--ignore='third party/tr'"
    assert ("git will not commit" in said, "to addopts" in said) == (True, False)
    shutil.rmtree(".github")
    said = here({"pytest.ini": "[pytest]\n", ".gitmodules": "[submodule]\n\tpath = third party/tr\n"})
    assert ("git will not commit" in said, "Add --ignore='third party/tr' to addopts" in said) == (False, True)
    assert workflow(Path(), "tests")["jobs"]["test"]["steps"][0]["with"]["submodules"] is True
    for paths, is_collected in (("tests", False), ("tests .", True)):
        assert ("to addopts" in here({"pytest.ini": f"[pytest]\ntestpaths = {paths}"})) is is_collected


@pytest.mark.parametrize(
    ("model", "variables", "dotenv", "wanted"),
    [
        ("openai-responses:a", ["OPENAI_API_BASE"], "", ["OPENAI_API_KEY", "OPENAI_API_BASE"]),
        ("openai:a", [], "export OPENAI_BASE_URL=private\nOPENAI_API_BASE=", ["OPENAI_API_KEY", "OPENAI_BASE_URL"]),
        ("anthropic:a", ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"], "", None),
        ("vertex:gemini", ["GOOGLE_VERTEX_BASE_URL"], "", ["GOOGLE_API_KEY", "GOOGLE_VERTEX_BASE_URL"]),
        ("azure:a", [], "", ["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT"]),
        ("ollama:a", [], "", ["OLLAMA_HOST"]),
        ("local:a/b", [], "", []),
    ],
)
def test_the_nightly_run_gets_the_variables_in_use(here, monkeypatch, model, variables, dotenv, wanted):
    for name in variables:
        monkeypatch.setenv(name, "private")
    here({".env": dotenv}, f"--model={model}")
    test = step(Path(), "test", "Test")
    assert list(test.get("env", {})) == (variables if wanted is None else wanted)
    assert "private" not in str(test)


PROJECT = '[project]\ndependencies = ["openai"]\noptional-dependencies = {test = ["six"], gpu = ["torch"]}\n'
GROUPS = "[dependency-groups]\ndev = []\ndocs = []\n"
BUILT = '{"scripts": {"build": "tsc"}}'
LAYOUTS = {
    "nothing": ({}, ["pip install ./tr"]),
    "requirements": (
        {"requirements.txt": "openai\ntrialrun @ file:///home/me/clone\n", "requirements-dev.txt": "six\n"},
        ["pip install ./tr", "pip install openai six"],
    ),
    "package": ({"pyproject.toml": f"{PROJECT}[build-system]"}, ["pip install ./tr", "pip install -e .[test]"]),
    "application": (
        {"pyproject.toml": PROJECT + GROUPS},
        ["pip install ./tr", "pip install openai six", "pip install pip>=25.1", "pip install --group dev"],
    ),
    "uv": (
        {"pyproject.toml": PROJECT + GROUPS, "uv.lock": ""},
        [
            "pip install uv",
            "uv sync --frozen --no-install-package trialrun --extra test --group dev",
            "uv pip install ./tr",
        ],
    ),
    "npm": ({"package.json": BUILT, "package-lock.json": ""}, ["pip install ./tr", "npm ci", "npm run build"]),
    "npm with no lock": ({"package.json": "{}"}, ["pip install ./tr", "npm install"]),
    "pnpm": (
        {"package.json": BUILT, "pnpm-lock.yaml": ""},
        ["pip install ./tr", "corepack enable", "pnpm install --frozen-lockfile", "pnpm run build"],
    ),
    "yarn": (
        {"package.json": "{}", "yarn.lock": ""},
        ["pip install ./tr", "corepack enable", "yarn install --frozen-lockfile"],
    ),
    "bun": (
        {"package.json": "{}", "bun.lock": ""},
        ["pip install ./tr", "npm install --global bun", "bun install --frozen-lockfile"],
    ),
    "python and node": (
        {"requirements.txt": "openai\n", "package.json": BUILT, "package-lock.json": ""},
        ["pip install ./tr", "pip install openai", "npm ci"],
    ),
}


@needs_bash
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_project_is_installed_as_it_lists_its_dependencies(here, tmp_path, layout):
    """The installers are fakes that print their arguments, with each `-r FILE` replaced by what it holds."""
    files, commands = LAYOUTS[layout]
    assert ("No list of dependencies was found" in here(files)) == (not files)
    expand = 'for a; do if [ "$last" = -r ]; then cat "$a"; elif [ "$a" != -r ]; then echo "$a"; fi; last=$a; done'
    script = f'[ "$1" = -m ] || exec {shlex.quote(sys.executable)} "$@"; shift; echo $({expand})'
    tools = fake(tmp_path / "bin", "python", script)
    for name in ("uv", "npm", "corepack", "pnpm", "yarn", "bun"):
        fake(tools, name, f'echo {name} "$@"')
    done = run_step(Path(), "tests", "Install", tools, TRIALRUN_SOURCE="./tr")
    assert (done.stderr, done.stdout.splitlines()) == ("", commands)


@pytest.mark.parametrize(
    ("files", "inputs"),
    [
        ({".nvmrc": "20"}, []),
        ({"package.json": "{}"}, [{"node-version": "lts/*"}]),
        ({"package.json": '{"engines": {"node": "20.x"}}'}, [{"node-version-file": "package.json"}]),
        ({"package.json": '{"engines": {"node": ">=18"}}', ".nvmrc": "20"}, [{"node-version-file": ".nvmrc"}]),
    ],
)
def test_the_jobs_that_run_tests_get_the_projects_node(here, files, inputs):
    def set_up(job):
        return [each["with"] for each in job["steps"] if "setup-node" in each.get("uses", "")]

    here(files)
    replay, drift = workflow(Path(), "tests")["jobs"], workflow(Path())["jobs"]
    assert (set_up(replay["test"]), set_up(drift["test"]), set_up(drift["trend"])) == (inputs, inputs, [])


@pytest.mark.parametrize("name", ["pyproject.toml", "package.json"])
def test_a_broken_list_of_dependencies_is_named_before_anything_is_written(here, name):
    assert f"Cannot read the dependencies in {name}" in here({"pytest.ini": "", name: "["})
    assert sorted(map(str, Path().iterdir())) == [name, "pytest.ini"]


def test_a_copy_that_is_added_later_in_the_usual_place_is_not_collected(empty):
    trialrun("init")
    empty.write("vendor/trialrun/tests/test_own.py", "import a_development_dependency\n")
    empty.run().assert_outcomes(passed=1)


def test_it_says_which_model_the_nightly_budget_has_no_price_for(empty):
    said = trialrun("init", "--model=azure:shop-prod", "--judge=openai:gpt-5-mini").output
    assert ("`shop-prod INPUT OUTPUT`" in said, said.count("llm_prices")) == (True, 1)
    empty.ini(llm_model="azure:shop-prod", llm_judge="ollama:unheard-of", llm_prices="shop-prod 1 2")
    assert "llm_prices" not in trialrun("init").output


@needs_bash
def test_records_are_kept_night_after_night_and_in_public_only_if_asked(empty, tmp_path):
    trialrun("init")
    keep, draw = step(empty.path, "keep", "Keep the record")["run"], step(empty.path, "trend", "Draw the trend")["run"]
    remote, tools = tmp_path / "remote.git", fake(tmp_path / "bin", "gh", 'echo "$PRIVATE"')
    first = "git init -qb main; git add .; git -c user.name=a -c user.email=a@example.com commit -qm a"
    assert bash(f"{first}; git clone -q --bare . {remote}", empty.path).returncode == 0

    def night(day, outcome, private="true", may_be_public=""):
        runner = tmp_path / f"runner-{day}"
        (runner / "tonight").mkdir(parents=True)
        if outcome:
            record = run_of(result("test_a", trial(outcome)), run=f"202603{day:02}T032300Z-a")
            (runner / "tonight/llm-run.json").write_text(encode(record))
        env = {"RUNNER_TEMP": str(runner), "GITHUB_OUTPUT": str(runner / "output"), "GITHUB_RUN_ID": str(day)}
        script = f"git clone -q --depth=1 {remote.as_uri()} checkout; cd checkout\n{keep}"
        done = bash(script, runner, tools, **env, PRIVATE=private, MAY_BE_PUBLIC=may_be_public, GITHUB_RUN_ATTEMPT="1")
        assert done.returncode == 0, done.stderr
        return (runner / "output").exists(), "::warning::" in done.stdout

    assert night(1, "passed", private="false") == (False, True)
    assert night(2, None) == (False, True)
    assert bash("git branch", remote).stdout.split() == ["*", "main"]
    assert night(3, "passed") == night(4, "error") == (True, False)
    assert night(5, None) == (True, True)
    assert night(6, "failed", private="false", may_be_public="true") == (True, False)
    script = f"git clone -qb trialrun-records {remote} trialrun-records\n{draw}"
    assert bash(script, tmp_path, GITHUB_STEP_SUMMARY="summary").returncode == 0
    assert (tmp_path / "summary").read_text().splitlines()[:2] == [
        "    No live run has left a record since 2026-03-06.",
        "    3 runs, 2026-03-03 to 2026-03-06 (UTC).",
    ]
    assert len(list(tmp_path.glob("trialrun-records/[!.]*"))) == 4
    assert (tmp_path / "llm-trend/index.html").exists()
