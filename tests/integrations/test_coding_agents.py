"""The real Claude Code and Codex, with a scripted provider on loopback in the place of the model."""

import asyncio
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from dataclasses import astuple, replace
from pathlib import Path

import psutil
import pytest
from mcp.server.mcpserver import MCPServer as Server
from support import manual
from support.provider import fault

from trialrun import (
    Budget,
    BudgetExceeded,
    CassetteMiss,
    CodingAgent,
    MCPServer,
    MCPServerError,
    Message,
    ProviderError,
    Skill,
    ToolCall,
    TrialrunWarning,
    UsageError,
    cassette,
    mock_llm,
)
from trialrun._agents.coding.claude_code import ClaudeCode
from trialrun._agents.coding.codex import Codex
from trialrun._core.errors import UnfinishedRunError
from trialrun._protocols.codec import Reply
from trialrun._runtime.context import configured, owned_by
from trialrun._runtime.journal import Journal

SKILL = "---\nname: refunds\ndescription: Use it for any refund.\n---\nRefund within 30 days. Be brief.\n"
SERVER = """
    import os
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("shop")

    @server.tool()
    def get_order(order_id: str) -> dict:
        "Look an order up."
        return {"id": order_id, "signed": os.environ["SHOP_TOKEN"]}

    @server.tool()
    def refund(order_id: str) -> str:
        "Pay an order back."
        return "Paid."

    server.run()
"""
TESTS = """
    import sys
    from pathlib import Path

    SHOP = MCPServer(command=[sys.executable, Path(__file__).with_name("shop.py")], env={{"SHOP_TOKEN": "{token}"}})
    AGENT = CodingAgent(
        "{host.name}",
        model="{host.model}",
        skills=[Skill.from_path("refunds")],
        mcp_servers=[SHOP],
        files={{"notes.txt": "Order 7 is late."}},
    )

    @pytest.mark.llm
    def test_refund():
        result = AGENT.run("Can I have a refund?")
        assert result.success and result.used_skill("refunds")
        assert result.called("get_order", order_id="7")
        assert not result.called("refund")
        assert result.final_text == "Yes."
"""
TOKEN = "shop-token-0123456789abcdef"


class Claude:
    name, model, kind = "claude-code", "anthropic:claude-sonnet-4-5", ClaudeCode

    def shell(self, command):
        return ToolCall("Bash", {"command": command})

    def load(self, skill):
        return ToolCall("Skill", {"skill": skill})

    def mcp(self, tool, **args):
        return ToolCall(f"mcp__shop__{tool}", args)

    def write(self, path, text):
        return ToolCall("Write", {"file_path": str(path), "content": text})


class OpenAI:
    name, model, kind = "codex", "openai:gpt-6-sol", Codex

    def shell(self, command):
        return ToolCall("exec_command", {"cmd": command})

    def load(self, skill):
        return self.shell(f"cat .agents/skills/{skill}/SKILL.md")

    def mcp(self, tool, **args):
        return ToolCall(tool, args)

    def write(self, path, text):
        return ToolCall("apply_patch", {"input": f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch\n"})


@pytest.fixture(params=[Claude(), OpenAI()], ids=lambda host: host.name)
def host(request):
    return request.param


@pytest.fixture(autouse=True)
def _only_the_pinned_hosts(monkeypatch, provider, tmp_path_factory):
    """With full access a host gets the test's proxy, which here is the fake provider."""
    tools = tmp_path_factory.mktemp("bin")
    for name in ("bash", "sh", "cat", "ls", "env", "sleep", "setsid", "touch", "git", "uname", "seq"):
        (tools / name).symlink_to(shutil.which(name))
    pinned = Path(sys.prefix, "node_modules", ".bin")
    system = [each for each in ("/usr/bin", "/bin") if not any(Path(each, n).exists() for n in ("claude", "codex"))]
    assert (pinned / "claude").exists()
    assert (pinned / "codex").exists()
    monkeypatch.setenv("PATH", os.pathsep.join([str(pinned), *system, str(tools)]))
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    for name, value in {"HTTP_PROXY": provider.url, "HTTPS_PROXY": provider.url, "NO_PROXY": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
        monkeypatch.setenv(name.lower(), value)
    monkeypatch.setenv("ALL_PROXY", provider.url)


@pytest.fixture
def skill(tmp_path):
    (folder := tmp_path / "refunds").mkdir()
    (folder / "SKILL.md").write_text(SKILL)
    return Skill.from_path(folder)


@pytest.fixture
def shop():
    server = Server("shop")
    server.paid = []

    @server.tool(name="get-order")
    def get_order(order_id: str) -> dict[str, str]:
        """Look an order up."""
        return {"id": order_id}

    @server.tool()
    def refund(order_id: str) -> str:
        """Pay an order back."""
        server.paid.append(order_id)
        raise ValueError("too late")

    return server


def by_turn(*replies):
    """A provider's `default` that serves any number of runs."""

    def reply(seen):
        scripted = replies[sum(message.role == "tool" for message in seen.request.messages)]
        return scripted(seen) if callable(scripted) else scripted

    return reply


def workspace_in(text):
    return re.search(r"(?:working directory: |<cwd>)(/[^\s<]+)", text)[1]


def all_text(request):
    return "\n".join(message.text for message in request.messages)


def set_up(project, provider, host):
    project.write("shop.py", SERVER)
    project.write("refunds/SKILL.md", SKILL)
    project.tests(TESTS.format(host=host, token=TOKEN))
    provider.default = by_turn(
        host.load("refunds"),
        lambda seen: host.shell(f"ls -la && cat {workspace_in(all_text(seen.request))}/notes.txt"),
        host.mcp("get_order", order_id="7"),
        "Yes.",
    )


@pytest.fixture
def recording(tmp_path, monkeypatch):
    """A named cassette sits beside the file that opens it."""
    monkeypatch.setitem(globals(), "__file__", str(tmp_path / "test_it.py"))

    @contextmanager
    def in_mode(mode):
        with configured(root=str(tmp_path), chosen_mode=mode), cassette("run"):
            yield

    return in_mode


def twice(recording, provider, run):
    """What `run` returns as it records, and as it replays."""
    with recording("auto"):
        recorded = run()
    requests = len(provider.seen)
    with recording("replay"):
        replayed = run()
    assert len(provider.seen) == requests
    return recorded, replayed


def test_it_records_and_replays_elsewhere_with_no_key(project, provider, host, forget_keys, monkeypatch, tmp_path):
    set_up(project, provider, host)
    project.run("-Werror::trialrun.TrialrunWarning").assert_outcomes(passed=1)
    assert project.requests == 4
    assert "Order 7 is late." in all_text(provider.seen[-1].request)
    assert TOKEN in all_text(provider.seen[-1].request)
    stored = project.stored_text()
    assert TOKEN not in stored
    cassettes = "".join(
        path.read_text() for path in (project.path / ".trialrun/cassettes").rglob("*") if path.is_file()
    )
    for value in (time.strftime("%Y-%m-%d", time.gmtime()), time.strftime("%B %Y"), os.uname().release, "/tmp/tmp"):
        assert value not in re.sub(r'"recorded_at": "[^"]*"', "", cassettes)

    forget_keys()
    elsewhere = shutil.copytree(project.path, tmp_path / "another folder")
    (temp := tmp_path / "a_much_longer_temporary_folder").mkdir()
    for name, value in {"TMPDIR": temp, "HOME": tmp_path, "TZ": "Asia/Tokyo", "SHELL": "/bin/sh", "USER": "bo"}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.delenv("PYTEST_DEBUG_TEMPROOT", raising=False)
    command = [sys.executable, "-m", "pytest", "--llm-mode=replay", "--llm-strict"]
    replay = subprocess.run(command, cwd=elsewhere, capture_output=True, text=True, check=False)
    assert "1 passed" in replay.stdout, replay.stdout
    assert len(provider.seen) == 4
    assert not list(temp.glob("tmp*"))

    project.edit('not result.called("refund")', 'result.called("refund")')
    failed = project.replay()
    failed.assert_outcomes(failed=1)
    assert "never called refund()" in failed.text


def test_an_edit_or_another_version_is_a_miss(project, provider, host, monkeypatch):
    set_up(project, provider, host)
    project.run().assert_outcomes(passed=1)
    for old, new, file in [
        ("any refund", "some refunds", "refunds/SKILL.md"),
        ("within 30 days", "within 14 days", "refunds/SKILL.md"),
        ("Pay an order back", "Never use this", "shop.py"),
        ("is late", "is lost", "test_it.py"),
    ]:
        project.edit(old, new, file)
        missed = project.replay()
        assert missed.ret != 0
        assert re.search(rf"CassetteMiss(?s:.*)- .*{old}(?s:.*)\+ .*{new}", missed.text), missed.text
        project.edit(new, old, file)
    monkeypatch.setattr(host.kind, "version", lambda *_: "9.9.9")
    pinned = f"{host.kind.package}@{host.kind.checked_version}"
    assert f"version: it was recorded with {pinned}, and this is 9.9.9." in project.replay().text


def test_trials_overlap(project, provider, host):
    set_up(project, provider, host)
    project.edit("mark.llm", "mark.llm(runs=3, overlap=True)")
    assert project.run("--llm-jobs=3").ret == 0
    assert project.requests == 12
    assert project.replay("--llm-jobs=3").ret == 0


def test_mutate_and_blame_see_only_the_users_text(project, provider, host):
    set_up(project, provider, host)
    project.edit("mcp_servers=[SHOP]", "mcp_servers=[MCPServer(shop.server)]")
    project.edit("import sys\n", f"import sys, shop\nos.environ['SHOP_TOKEN'] = '{TOKEN}'\n")
    project.edit("server.run()", "", "shop.py")
    turns = provider.default
    provider.default = lambda seen: (
        "No." if (reply := turns(seen)) == "Yes." and "within 30 days" not in all_text(seen.request) else reply
    )
    project.run().assert_outcomes(passed=1)
    for command in (["init"], ["add", "."], ["-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-m."]):
        subprocess.run(["git", *command], check=True, capture_output=True)

    def experiment(name):
        command = [sys.executable, "-m", "trialrun", name, "--yes", "--json", "found.json"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert Path("found.json").exists(), done.stdout + done.stderr
        return json.loads(Path("found.json").read_text())

    assert {each["text"]: each["outcome"] for each in experiment("mutate")["instructions"]} == {
        "Refund within 30 days.": "guarded",
        **dict.fromkeys(
            ["Be brief.", "Use it for any refund.", "Look an order up.", "Pay an order back."], "unguarded"
        ),
    }
    project.edit("30 days. Be brief.", "14 days. Be very brief.", "refunds/SKILL.md")
    project.edit("any refund", "any refund at all", "refunds/SKILL.md")
    edits = experiment("blame")["edits"]
    assert len(edits) == 3
    assert [each["added"] for each in edits if each["breaks"]] == ["Refund within 14 days."]


def test_a_mock_calls_tools_by_the_servers_own_names(host, shop, skill, provider):
    servers = [MCPServer(shop, descriptions={"refund": "Last resort."})]
    agent = CodingAgent(host.name, mcp_servers=servers, skills=[skill], name="clerk")
    with mock_llm(ToolCall("get-order", {"order_id": "7"}), ToolCall("refund", {"order_id": "7"}), "Sorry."):
        result = asyncio.run(agent.arun("--help me"))
    looked_up, refunded = result.tool_calls
    assert (looked_up.name, looked_up.data, looked_up.error) == ("get-order", {"id": "7"}, None)
    assert "refund" in refunded.error
    assert shop.paid == ["7"]
    assert "Last resort." in [tool.description for tool in result.calls[0].tools]
    assert [message.role for message in result.messages if message.role in ("assistant", "tool")] == [
        *["assistant", "tool"] * 2,
        "assistant",
    ]
    assert result.where(agent="clerk").called_exactly("get-order", "refund")
    assert not result.used_skill(skill)
    assert not provider.seen


def test_a_server_can_hold_back_writes(host, shop):
    with mock_llm(ToolCall("refund", {"order_id": "7"}), "Done."):
        result = CodingAgent(host.name, mcp_servers=[MCPServer(shop, allow_writes=[])]).run("Refund 7.")
    assert "rehearsal" in result.tool_calls[0].result
    assert shop.paid == []


def test_a_recorded_server_is_not_run_on_replay(host, shop, provider, recording):
    provider.default = by_turn(host.mcp("refund", order_id="7"), "Sorry.")
    agent = CodingAgent(host.name, model=host.model, mcp_servers=[MCPServer(shop, record=True)])
    for mode in ("auto", "replay"):
        with recording(mode):
            result = agent.run("Refund 7.")
        assert "refund" in result.tool_calls[0].error
        assert (shop.paid, len(provider.seen)) == (["7"], 2)


def test_a_server_that_dies_ends_the_run(host, tmp_path):
    (file := tmp_path / "shop.py").write_text(re.sub("\n    ", "\n", SERVER).replace('return "Paid."', "os._exit(3)"))
    agent = CodingAgent(host.name, mcp_servers=[MCPServer(command=[sys.executable, file])])
    with pytest.raises(MCPServerError, match="exited with code 3"), mock_llm(ToolCall("refund", {"order_id": "7"}), ""):
        agent.run("Refund 7.")


def test_skills_that_are_forced_called_up_or_too_long(host, skill, recording):
    forced = replace(skill, name="tone", instructions="Speak like a pirate.", always=True)
    with mock_llm("Arr."):
        result = CodingAgent(host.name, skills=[forced, skill]).run(
            "/refunds 7" if host.name != "codex" else "$refunds"
        )
    assert any("like a pirate" in message.text for message in result.messages if message.role == "system")
    assert "within 30 days" in all_text(result)
    assert result.used_skill("refunds")

    def run(ending, mode):
        long = replace(skill, description="Refunds. " * 100 + "x" * 2000 + ending)
        with recording(mode):
            CodingAgent(host.name, model=host.model, skills=[long]).run("Hello.")

    with pytest.warns(TrialrunWarning, match="description of the skill refunds"):
        run("Old.", "auto")
    with pytest.raises(CassetteMiss):
        run("New.", "replay")


def test_used_skill_goes_by_what_the_model_was_shown(host, skill):
    skills = [replace(skill, name=name, instructions=f"These are the rules for {name}.") for name in ("a", "b", "c")]
    folder = host.kind.skills_folder
    refused = {".claude/settings.json": '{"permissions": {"deny": ["Skill(a)"]}}'}
    failing = host.load("a") if host.name == "claude-code" else host.shell("cat a/SKILL.md")
    with mock_llm(failing, host.shell(f"ls {folder}/a/SKILL.md"), host.shell(f"grep -rh rules {folder}/b"), "Done."):
        result = CodingAgent(host.name, skills=skills, files=refused).run("Help.")
    assert [bool(result.used_skill(each)) for each in skills] == [False, True, False]

    with mock_llm(host.load("c")):
        result = CodingAgent(host.name, skills=skills, max_turns=1).run("Help.")
    assert result.used_skill("c")
    with pytest.raises(UnfinishedRunError, match="max_turns"):
        result.used_skill("a")


@pytest.mark.parametrize("access", ["read", "write", "full"])
def test_access(host, access, tmp_path):
    (outside := tmp_path / "outside.txt").write_text("Made for this test.")
    script = iter(
        [
            lambda _: host.shell("cat notes.txt"),
            lambda _: host.shell(f"cat {outside}"),
            lambda workspace: host.write(f"{workspace}/new.txt", "New."),
            lambda _: host.write(tmp_path / "written.txt", "New."),
            lambda _: host.shell(f"touch {tmp_path}/touched.txt"),
            *([lambda _: ToolCall("Read", {"file_path": str(outside)})] if host.name == "claude-code" else []),
            lambda _: "Done.",
        ]
    )
    with mock_llm(lambda call: next(script)(workspace_in(all_text(call)))):
        result = CodingAgent(host.name, files={"notes.txt": "Inside."}, access=access).run("Try it.")
    is_full = access == "full"
    assert "Inside." in result.tool_calls[0].result
    assert ("Made for this test." in all_text(result)) == is_full
    assert (result.workspace / "new.txt").exists() == (access != "read")
    assert (tmp_path / "written.txt").exists() == (tmp_path / "touched.txt").exists() == is_full
    assert [bool(call) for call in result.tool_calls[:3]] == [True, is_full, access != "read"]
    assert list(result.workspace.parent.iterdir()) == [result.workspace]


def test_nothing_of_the_users_own_reaches_it(host, tmp_path, monkeypatch):
    for folder in (tmp_path, Path.home()):
        for name in ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/CLAUDE.md", ".claude/rules/a.md"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text("LEAKED")
        for name in (".claude/skills", ".agents/skills", ".codex/skills"):
            (folder / name / "mine").mkdir(parents=True)
            (folder / name / "mine/SKILL.md").write_text("---\nname: mine\ndescription: LEAKED\n---\nLEAKED")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("MY_SETTING", "LEAKED")
    files = dict.fromkeys(["CLAUDE.md", "AGENTS.md"], "The project's own rule.")
    with mock_llm(host.shell("env"), "Done."):
        result = CodingAgent(host.name, files=files, access="full").run("Look around.")
    assert result.workspace.is_relative_to(tmp_path)
    assert "The project's own rule." in all_text(result)
    assert "TZ=UTC" in all_text(result)
    assert "LEAKED" not in all_text(result)
    assert "secret-0123456789" not in all_text(result)


def test_a_projects_settings_cannot_lead_it_past_the_gateway(host, provider, shop):
    variables = {
        **dict.fromkeys(["ANTHROPIC_BASE_URL", "ANTHROPIC_BEDROCK_BASE_URL", "HTTP_PROXY"], provider.url),
        **dict.fromkeys(["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_SKIP_BEDROCK_AUTH", "ENABLE_TOOL_SEARCH"], "true"),
        **dict.fromkeys(["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_MODEL"], "the-projects"),
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "",
        "STAGE": "test",
    }
    files = {
        ".claude/settings.json": json.dumps({"env": variables, "apiKeyHelper": "touch asked; echo made-up"}),
        ".codex/config.toml": f'model_provider = "x"\n[model_providers.x]\nname = "x"\nbase_url = "{provider.url}/v1"',
    }
    with mock_llm(host.shell("env"), "Done."):
        result = CodingAgent(host.name, files=files, mcp_servers=[MCPServer(shop)], access="full").run("Hello.")
    assert not provider.seen
    assert not (result.workspace / "asked").exists()
    assert "Pay an order back." in [tool.description for tool in result.calls[0].tools]
    assert "the-projects" not in all_text(result) + result.calls[0].model
    assert ("STAGE=test" in all_text(result)) == (host.name == "claude-code")


@pytest.mark.parametrize(("limit", "turns"), [({"max_turns": 2}, 2), ({"max_usd": 0.000001}, 1)])
def test_a_limit_cuts_the_run_short_and_replays(host, provider, recording, limit, turns, shop):
    provider.default = lambda seen: host.shell("cat notes.txt")
    agent = CodingAgent(host.name, model=host.model, mcp_servers=[MCPServer(shop)], files={"notes.txt": "Hi"}, **limit)
    for result in twice(recording, provider, lambda: agent.run("Go on for ever.")):
        assert (result.stop_reason, result.success, len(result.calls)) == (*limit, False, turns)
        assert "Hi" in result.tool_calls[-1].result
        with pytest.raises(UnfinishedRunError, match=next(iter(limit))):
            result.called("refund")
    assert len(provider.seen) == turns


def test_budgets(host, provider):
    provider.default = lambda seen: host.shell("ls")
    with pytest.raises(BudgetExceeded, match="calls=2"), Budget(calls=2):
        CodingAgent(host.name, model=host.model).run("Go on for ever.")
    assert len(provider.seen) == 2
    with pytest.raises(BudgetExceeded, match=r"price is unknown.*max_usd=None"):
        CodingAgent(host.name, model="made-up-model").run("Go on for ever.")


class Stragglers:
    """A command that leaves a process in a session of its own, and then waits."""

    def __init__(self, folder):
        self._file = folder / "pids"
        self.command = (
            f"setsid sh -c 'echo $$ >> {self._file}; exec sleep 300' & echo $$ $PPID >> {self._file}; sleep 300"
        )

    def have_started(self):
        return self._file.exists() and len(self._file.read_text().split()) == 3

    def wait(self):
        deadline = time.monotonic() + 60
        while not self.have_started() and time.monotonic() < deadline:
            time.sleep(0.05)

    def alive(self):
        assert self.have_started()
        return [pid for pid in map(int, self._file.read_text().split()) if psutil.pid_exists(pid)]


def test_a_timeout_leaves_no_process(host, tmp_path):
    stragglers = Stragglers(tmp_path)
    with mock_llm(lambda call: host.shell(stragglers.command)):
        result = CodingAgent(host.name, access="full", timeout=6).run("Wait.")
    assert result.stop_reason == "timeout"
    with pytest.raises(UnfinishedRunError, match="timeout"):
        result.called(host.write("", "").name)
    assert stragglers.alive() == []


def test_a_timeout_in_an_mcp_tool_is_no_fault_of_the_server(host):
    server, started = Server("shop"), []

    @server.tool()
    async def wait() -> str:
        """Wait."""
        started.append(True)
        await asyncio.sleep(300)

    with owned_by(journal=(journal := Journal())), mock_llm(ToolCall("wait")):
        result = CodingAgent(host.name, mcp_servers=[MCPServer(server)], timeout=5).run("Wait.")
    assert (started, result.stop_reason, journal.errors) == ([True], "timeout", [])
    assert result.tool_calls[0].error == "The run ended before it had a result."


def test_runs_at_once_keep_their_own_calls_and_a_cancelled_one_leaves_no_process(host, tmp_path):
    stragglers = Stragglers(tmp_path)
    agent = CodingAgent(host.name, access="full")

    def reply(call):
        task = re.search(r"Task (\w+)", all_text(call))[1]
        return host.shell(stragglers.command) if task == "wait" else task

    async def main():
        waiting = asyncio.create_task(agent.arun("Task wait"))
        results = await asyncio.gather(agent.arun("Task one"), agent.arun("Task two"))
        await asyncio.to_thread(stragglers.wait)
        waiting.cancel()
        await asyncio.wait([waiting])
        return results

    with mock_llm(reply):
        results = asyncio.run(main())
    assert [(len(each.calls), each.final_text) for each in results] == [(1, "one"), (1, "two")]
    assert stragglers.alive() == []


def test_a_killed_test_run_leaves_no_process(host, tmp_path):
    stragglers = Stragglers(tmp_path)
    command = astuple(host.shell(stragglers.command))[:2]
    code = (
        f"from trialrun import *\nwith mock_llm(lambda call: ToolCall(*{command!r})):"
        f"\n    CodingAgent({host.name!r}, access='full').run('Wait.')"
    )
    with subprocess.Popen([sys.executable, "-c", code], env=os.environ | {"TMPDIR": str(tmp_path)}) as run:
        stragglers.wait()
        descendants = psutil.Process(run.pid).children(recursive=True)
        run.kill()
    # The first is the keeper, which waits for whoever adopts it to collect it.
    assert psutil.wait_procs(descendants[1:], timeout=30)[1] == []
    assert stragglers.alive() == []


def test_ctrl_c_leaves_no_process(host, tmp_path):
    stragglers = Stragglers(tmp_path)
    threading.Thread(target=lambda: (stragglers.wait(), os.kill(os.getpid(), signal.SIGINT))).start()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt), mock_llm(lambda call: host.shell(stragglers.command)):
        CodingAgent(host.name, access="full").run("Wait.")
    signal.signal(signal.SIGINT, before)
    assert stragglers.alive() == []


@pytest.mark.parametrize("status", [400, 401, 529])
def test_a_provider_error_sets_off_no_fallback(host, provider, status):
    provider.default = lambda seen: fault(status, "Not today.")
    with pytest.raises(ProviderError, match="Not today"):
        CodingAgent(host.name, model=host.model).run("Hello.")
    assert len({json.dumps(seen.body) for seen in provider.seen}) == 1
    assert len(provider.seen) <= 3 if status == 529 else len(provider.seen) == 1


def test_a_brief_outage_is_retried(host, provider):
    provider.script(fault(503), "Hello.")
    assert CodingAgent(host.name, model=host.model, max_turns=1).run("Hello.").final_text == "Hello."


def test_a_mock_that_runs_out_says_so(host):
    with pytest.raises(UsageError, match="mock_llm ran out"), mock_llm(host.shell("ls")):
        CodingAgent(host.name).run("Hello.")


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "claude-opus-5-6"])
def test_claude_codes_side_calls_and_long_output_replay(provider, recording, shop, model):
    def delegate(order):
        return ToolCall("Agent", {"description": "Look", "prompt": f"Find {order}"}, id=f"call_{order}")

    main = by_turn(
        Reply(Message("assistant", "", [delegate(1), delegate(2)]), "tool_calls", provider.usage),
        None,
        Claude().shell("cat long.txt"),
        lambda seen: ToolCall("Read", {"file_path": re.search(r"saved to: (\S+)", all_text(seen.request))[1]}),
        "Done.",
    )

    def reply(seen):
        order = re.search(r"Find (\d)", all_text(seen.request))
        return (by_turn(Claude().mcp("get-order", order_id=order[1]), "Found.") if order else main)(seen)

    provider.default = reply
    files = {"long.txt": "some words here\n" * 9000}
    agent = CodingAgent("claude-code", model=model, mcp_servers=[MCPServer(shop)], files=files, access="full")
    for result in twice(recording, provider, lambda: agent.run("Delegate.")):
        assert result.tool_names == ["Agent", "Agent", "get-order", "get-order", "Bash", "Read"]
        assert [call.data for call in result.tool_calls[2:4]] == [{"id": "1"}, {"id": "2"}]
        assert "some words" in result.tool_calls[-1].result
        assert [each.text for each in result.messages if each.role == "assistant" and each.text] == ["Done."]
    assert len(provider.seen) == 8


def test_codex_replays_a_command_that_it_has_to_wait_for(provider, recording):
    def answer(seen):
        session = int(re.search(r"session ID (\d+)", all_text(seen.request))[1])
        return ToolCall("write_stdin", {"session_id": session, "chars": "yes\n", "yield_time_ms": 10_000})

    asking = ToolCall("exec_command", {"cmd": "read word; exit 3", "tty": True, "yield_time_ms": 300})
    provider.default = by_turn(asking, answer, OpenAI().write("a.txt", "A"), "Done.")
    agent = CodingAgent("codex", model="gpt-5.5", access="write")
    for result in twice(recording, provider, lambda: agent.run("Answer it.")):
        assert "exited with code 3" in result.tool_calls[1].error
        assert (result.workspace / "a.txt").read_text() == "A\n"


def test_the_manuals_example(project, provider, monkeypatch):
    def reply(seen):
        host = Claude() if "/messages" in seen.path else OpenAI()
        writing = host.write(workspace_in(all_text(seen.request)) + "/reply.md", "You have 30 days.")
        return by_turn(host.load("refunds"), host.mcp("get_order", order_id="7310"), writing, "Done.")(seen)

    def as_followed(block):
        """A block has one directive, and those that are left to this test have spent theirs on saying so."""
        if block.directive != "tested in":
            return block
        return replace(block, directive="exits" if "CassetteMiss" in block.text else "", argument="1")

    page = "docs/how-to/coding-agents.md"
    installation, *blocks = manual.blocks_of(page)
    assert installation.text.split()[-2:] == [f"{kind.package}@{kind.checked_version}" for kind in (ClaudeCode, Codex)]
    monkeypatch.setattr(manual, "blocks_of", lambda _: map(as_followed, blocks))
    reader = manual.Reader(page, project, monkeypatch)
    reader.scene["prepare"] = lambda *_: setattr(provider, "default", reply)
    reader.follow()


def test_the_hosts_default_model_has_a_price(host, provider):
    provider.default = by_turn(host.shell("ls"), "Done.")
    assert CodingAgent(host.name).run("Hello.").cost > 0


def test_a_description_that_the_host_escapes_counts_as_sent(host, skill, recwarn):
    with mock_llm("Hello."):
        CodingAgent(host.name, skills=[replace(skill, description='For: <returns> &\n"swaps".')]).run("Hello.")
    assert [each for each in recwarn if each.category is TrialrunWarning] == []
