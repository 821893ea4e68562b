"""Agents in a user's project: recording, replay, the run record, event loops and Ctrl-C."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest
from support.servers import BARE

from trialrun import ToolCall

MODELS = ["openai:gpt-5-mini", "openai-responses:gpt-5-mini", "anthropic:claude-haiku-4-5", "gemini:gemini-2.5-flash"]


@pytest.fixture
def project(project):
    project.write("conftest.py", f"import builtins\nbuiltins.BARE = {BARE!r}")
    return project


def recorded_tool_calls(project):
    calls = project.record["tests"][0]["trials"][0]["calls"]
    return [each for call in calls for each in call["reply"].get("tool_calls", [])]


@pytest.mark.parametrize("model", MODELS)
def test_the_result_the_fixture_and_the_record_agree_live_and_replayed(project, provider, model):
    project.ini(llm_model=model)
    provider.script(ToolCall("p__ka"), ToolCall("refund"))
    project.tests("""
        def półka(): return "Łódź ✓"
        def refund(): raise ValueError("too old")

        def test_it(trace):
            result = Agent(tools=[półka, refund], max_turns=2, name="desk").run("Go")
            for view in (result, trace, trace.where(agent="desk")):
                assert [(call.name, call.result, call.error) for call in view.tool_calls] == [
                    ("półka", "Łódź ✓", None), ("refund", "Error: ValueError: too old", "ValueError: too old")
                ]
                assert (view.messages, view.cost) == (result.messages, result.cost)
    """)
    for run in (project.run, project.replay):
        run().assert_outcomes(passed=1)
        assert recorded_tool_calls(project) == [
            {"name": "półka", "args": {}, "result": "Łódź ✓"},
            {"name": "refund", "args": {}, "result": "Error: ValueError: too old", "error": "ValueError: too old"},
        ]


@pytest.mark.parametrize(("old", "new"), [("in stock", "sold out"), ("Check stock.", "Count boxes.")])
def test_tools_really_run_on_replay_so_a_change_is_a_miss_with_a_diff(project, provider, old, new):
    provider.script(ToolCall("stock"), "Yes.")
    project.tests("""
        def stock():
            "Check stock."
            return "in stock"

        @pytest.mark.llm
        def test_it(): assert Agent(tools=[stock]).run("Pans?")
    """)
    project.run().assert_outcomes(passed=1)
    project.edit(old, new)
    result = project.replay()
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines([f"E*- *{old}*", f"E*+ *{new}*"])


def test_a_slow_model_times_out_on_replay_as_it_did_live(project, provider):
    provider.script(lambda seen: time.sleep(0.3) or "Late.")
    project.tests("""
        @pytest.mark.llm
        def test_it():
            result = Agent(timeout=0.2).run("Hi")
            assert (result.stop_reason, result.final_text, result.cost > 0) == ("timeout", "Late.", True)
    """)
    project.run().assert_outcomes(passed=1)
    project.replay().assert_outcomes(passed=1)


def test_a_dead_server_and_a_forgotten_await_are_errors_even_when_swallowed(project):
    project.tests("""
        pytestmark = pytest.mark.llm

        def test_swallowed():
            with pytest.raises(Exception):
                Agent(mcp_servers=[MCPServer(command=[*BARE, "broken"])]).run("Hi")

        async def test_arun(): Agent().arun("Hi")
        async def test_asimulate(): assert asimulate(Agent(), goal="Talk")
    """)
    result = project.run()
    result.assert_outcomes(errors=3)
    assert "exited with code 2 while starting" in result.text
    assert result.ret == 1


def test_a_servers_keys_reach_no_file_even_when_it_repeats_them(project, provider):
    provider.script(ToolCall("getenv", {"text": "SHOP_TOKEN"}), ToolCall("getenv", {"text": "DB"}))
    provider.script(lambda seen: ToolCall("getenv", {"text": "TZ"}), "It is America/Sao_Paulo.", ToolCall("crash"))
    project.tests("""
        from settings import ENV

        @pytest.mark.llm
        @pytest.mark.parametrize("turn", [1, 2])
        def test_it(turn):
            server = MCPServer(command=[*BARE, "--api-key", ENV["OTHER"]], env=ENV)
            assert Agent(mcp_servers=[server]).run("Go").final_text == "It is America/Sao_Paulo."
    """)
    env = {"SHOP_TOKEN": "open-sesame-please", "DB": "postgres://ada:hunter2hunter2@db/shop", "TZ": "America/Sao_Paulo"}
    project.write("settings.py", f"ENV = {env | {'OTHER': 'k9x8c7v6b5n4m3a2s1'}}")
    for run in (project.run, project.replay):
        result = run("--junitxml=junit.xml")
        result.assert_outcomes(passed=1, errors=1)
        shown = project.stored_text() + result.text + (project.path / "junit.xml").read_text(encoding="utf-8")
        assert [secret for secret in ("open-sesame", "hunter2", "k9x8c7") if secret in shown] == []


@pytest.mark.parametrize("plugin", ["llm", "asyncio", "anyio"])
def test_both_forms_under_each_event_loop_with_a_module_scoped_client(project, provider, plugin):
    project.ini(asyncio_default_fixture_loop_scope="function" if plugin == "asyncio" else None)
    provider.default = lambda seen: "Done." if len(seen.request.messages) > 1 else ToolCall("count")
    project.tests(f"""
        pytestmark = [pytest.mark.llm, pytest.mark.{plugin}]

        @pytest.fixture(scope="module")
        def client():
            with MCPServer(command=BARE).connect() as client:
                yield client

        @pytest.mark.parametrize("before", [0, 2])
        async def test_it(client, before):
            client.call_tool("echo")
            agent = Agent(mcp_servers=[client])
            first, second = agent.run("Go"), await agent.arun("Go")
            assert second.tool_calls[0].data == first.tool_calls[0].data + 1
    """)
    result = project.run("-Werror::ResourceWarning", "-Werror::RuntimeWarning", plugins=[plugin])
    result.assert_outcomes(passed=4 if plugin == "anyio" else 2)


def test_a_simulation_replays_and_its_user_is_costed_apart(project, provider):
    provider.script("Hi.", "Hello.", "[END]")
    project.tests("""
        def test_it(trace):
            assert simulate(Agent(), goal="Talk").calls == trace.calls
            assert trace.final_text == "Hello."
    """)
    for run in (project.run, project.replay):
        run().assert_outcomes(passed=1)
        calls = project.record["tests"][0]["trials"][0]["calls"]
        assert [call["role"] for call in calls] == ["simulated_user", "subject", "simulated_user"]


def test_models_being_compared_meet_the_same_user(project, provider):
    provider.default = lambda seen: "Bye. [END]" if seen.request.messages[0].role == "system" else "Hello."
    project.tests('@pytest.mark.llm\ndef test_it(): assert simulate(Agent(), goal="Talk")')
    project.run("--no-cassette", "--llm-model=openai:first", "--llm-model=openai:second").assert_outcomes(passed=2)
    assert [seen.request.model for seen in provider.seen] == ["first", "first", "first", "second"]


@pytest.mark.parametrize("model", MODELS)
def test_cassette_and_record_grow_linearly_with_turns(project, provider, model):
    def sizes(turns):
        project.tests(f"""
            def page(number: int): return f"Page {{number}}. " * 20

            @pytest.mark.llm
            def test_it(): assert len(Agent(tools=[page], max_turns={turns}).run("Read").calls) == {turns}
        """)
        project.run().assert_outcomes(passed=1)
        return project.cassettes[0].stat().st_size, len(json.dumps(project.record["tests"]))

    project.ini(llm_model=model)
    provider.default = lambda seen: ToolCall("page", {"number": len(seen.request.messages)})
    for at_10, at_100 in zip(sizes(10), sizes(100), strict=True):
        assert 8 * at_10 < at_100 < 11 * at_10


@pytest.mark.skipif(os.name == "nt", reason="One process cannot send another Ctrl-C there.")
@pytest.mark.parametrize("call", ["agent.run", "await agent.arun"])
def test_ctrl_c_during_a_tool_call_leaves_no_process(project, processes, call):
    project.tests(f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)

        @pytest.mark.llm
        {"async " if "await" in call else ""}def test_it():
            env = {processes.env | {"SIGNAL": str(signal.SIGINT.value)}}
            agent = Agent(mcp_servers=[MCPServer(command=[*BARE, "child", "stubborn"], env=env)])
            with mock_llm(ToolCall("hang")):
                {call}("Go")
    """)
    assert project.run(fresh_process=True).ret == pytest.ExitCode.INTERRUPTED
    assert (len(processes.started), processes.alive) == (2, [])


def python(code, **env):
    return subprocess.run([sys.executable, "-c", code], env=os.environ | env, capture_output=True, check=False)


def test_a_client_that_is_never_closed_ends_with_python(processes):
    server = f"MCPServer(command={[*BARE, 'stubborn']}, env={processes.env})"
    assert python(f"from trialrun import *; {server}.connect().__enter__()").returncode == 0
    assert (len(processes.started), processes.alive) == (1, [])


@pytest.mark.slow
def test_functions_and_skills_need_neither_mcp_nor_a_utf8_locale(tmp_path):
    (tmp_path / "city").mkdir()
    (tmp_path / "city/SKILL.md").write_text("---\nname: city\ndescription: Łódź ✓\n---\nŁódź ✓", encoding="utf-8")
    (tmp_path / "city/Łódź.md").write_text("Łódź ✓", encoding="utf-8")
    read = {"name": "city", "path": "Łódź.md"}
    code = f"""
import sys
from trialrun import *
def ping(): ...
with mock_llm(ToolCall("read_skill_file", {read!a}), "Done."):
    result = Agent(tools=[ping], skills=[Skill.from_path({str(tmp_path / "city")!a})]).run("Go")
assert result.tool_calls[0].result == {"Łódź ✓"!a} and result.tool_calls[0].result in result.messages[0].text
assert "mcp" not in sys.modules
"""
    finished = python(code, LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert (finished.returncode, finished.stderr) == (0, b"")
