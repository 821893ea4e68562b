"""Suites on real MCP servers and agent frameworks, recorded by one person and replayed by another."""

import importlib.util
import itertools
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest
from support.project import OTHER_PLUGINS
from support.provider import fault

from trialrun import Message, ToolCall, Usage
from trialrun._protocols.codec import Reply

APPLICATIONS = Path(__file__).with_name("applications")
FILESYSTEM = Path(sys.prefix) / "node_modules/@modelcontextprotocol/server-filesystem"
# By how a request starts, the calls that a model makes of its last word.
CALLS = {
    "Show the git status": lambda path: [("git_status", {"repo_path": path})],
    "Show the git log": lambda path: [("git_log", {"repo_path": path})],
    "Show the unstaged changes": lambda path: [("git_diff_unstaged", {"repo_path": path})],
    "Read the text file": lambda path: [("read_text_file", {"path": path})],
    "List the directory": lambda path: [("list_directory", {"path": path})],
    "Search for files": lambda path: [("search_files", {"path": path, "pattern": "*.txt"})],
    "Write hello": lambda path: [("write_file", {"path": path, "content": "hello"})],
    "List the allowed directories": lambda _: [("list_allowed_directories", {})],
    "Get the file info": lambda path: [("get_file_info", {"path": path})],
    "Get the current time": lambda zone: [("get_current_time", {"timezone": zone})],
    "Check the stock": lambda path: [("stock", {"item": item, "folder": path}) for item in ("pans", "lids", "pots")],
}


class ScriptedModel:
    def __init__(self):
        self.numbers = itertools.count(1)
        self.essays = threading.Semaphore(0)
        self.is_over = threading.Event()

    def __call__(self, seen):
        messages, text = seen.request.messages, seen.last_text
        if seen.body["model"] == "overloaded":
            return fault(503)
        if messages[-1].role == "tool":
            return "Found: " + "; ".join(message.text for message in messages if message.role == "tool")
        if calls := next((make(text.split()[-1]) for start, make in CALLS.items() if text.startswith(start)), None):
            calls = [ToolCall(name, args, id=f"call_{next(self.numbers)}") for name, args in calls]
            return Reply(Message("assistant", "", calls), "tool_calls", Usage(100, 20))
        if text.startswith("Is this homework?"):
            # The guardrail trips while the call that it guards is in flight.
            self.essays.acquire(timeout=60)
            return "Yes."
        if text == "Write my essay.":
            self.essays.release()
            # `run` cancels the call, where `run_streamed` lets it end.
            if not seen.body.get("stream"):
                self.is_over.wait(60)
        return f"Reply {next(self.numbers)} to: {text}"


@pytest.fixture
def hand_to(project, provider, monkeypatch):
    """Moves the work to a copy of the project, on what looks like that user's machine."""
    provider.default = model = ScriptedModel()
    # Under pytest's own temporary folder, every path would match as a temporary one.
    machines = tempfile.TemporaryDirectory(prefix="machines-", ignore_cleanup_errors=True)

    def hand_to(user, *, seed):
        machine = Path(machines.name).resolve() / user
        home, temp = machine / "home" / user, machine / "temp"
        home.mkdir(parents=True)
        temp.mkdir()
        project.path = shutil.copytree(project.path, machine / f"shop-of-{user}")
        monkeypatch.chdir(project.path)
        settings = {"HOME": home, "USERPROFILE": home, "TMPDIR": temp, "USER": user, "LOGNAME": user}
        for name, value in (settings | {"PYTHONHASHSEED": seed}).items():
            monkeypatch.setenv(name, str(value))

    yield hand_to
    model.is_over.set()
    machines.cleanup()


def run(project, *arguments):
    """Unlike pytester's own run, it leaves the place of `tmp_path` to pytest."""
    unwanted = [f"-pno:{name}" for name in OTHER_PLUGINS]
    result = project.pytester.run(sys.executable, "-m", "pytest", *unwanted, "--tb=short", *arguments, timeout=300)
    result.text = str(result.stdout)
    return result


def stored(project):
    folder = project.path / ".trialrun/cassettes"
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.skipif(not FILESYSTEM.exists(), reason="server-filesystem is not installed")
def test_reference_servers_miss_only_the_time_which_the_offered_patterns_mend(project, provider, hand_to, forget_keys):
    shutil.copy(APPLICATIONS / "mcp_servers.py", project.path / "test_it.py")
    project.write("docs/policy.md", "Returns are free for 30 days.")
    author = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
    hand_to("ann", seed=1)
    for arguments in (["init"], ["add", "docs"], [*author, "commit", "-m", "Add the policy"]):
        subprocess.run(["git", *arguments], check=True, capture_output=True)
    run(project).assert_outcomes(passed=11, warnings=0)
    recorded, requests = stored(project), len(provider.seen)
    assert not re.search(rb"of-ann|home/ann", b"".join(recorded.values()))

    forget_keys()
    hand_to("bob", seed=2)
    result = run(project, "--llm-mode=replay")
    result.assert_outcomes(passed=9, errors=2, warnings=0)
    assert set(re.findall(r"CassetteMiss: (\w+) sent", result.text)) == {"test_file_info", "test_current_time"}

    offered = re.findall(r"to llm_ignore in pytest's settings:\n((?:E {7}.+\n)+)", result.text)
    project.ini(llm_ignore="\n".join(line[1:].strip() for line in "".join(offered).splitlines()))
    hand_to("cy", seed=3)
    run(project, "-n", "2").assert_outcomes(passed=11, warnings=0)
    assert (stored(project), len(provider.seen)) == (recorded, requests)


@pytest.mark.skipif(not importlib.util.find_spec("langgraph"), reason="LangGraph is not installed")
def test_frameworks_replay_though_parallel_work_ends_in_another_order(
    project, provider, hand_to, forget_keys, monkeypatch
):
    shutil.copy(APPLICATIONS / "frameworks.py", project.path / "test_it.py")
    hand_to("ann", seed=1)
    run(project).assert_outcomes(passed=9)
    recorded, requests = stored(project), len(provider.seen)

    forget_keys()
    hand_to("bob", seed=2)
    monkeypatch.setenv("BACKWARDS", "1")
    result = run(project, "--llm-mode=replay")
    result.assert_outcomes(passed=9)
    assert "overloaded never answered" in result.text
    assert "A call to gpt-5-mini was cancelled" in result.text
    assert (stored(project), len(provider.seen)) == (recorded, requests)
