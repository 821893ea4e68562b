"""The gateway under the plugin, with real child processes."""

import json
import shutil
import threading

import pytest
from support.provider import Raw, chat_chunk

from trialrun import ToolCall

# It needs no SDK, which would take a second to import.
AGENT = """
import json, os, sys, urllib.request

def ask(text):
    tools = [{"type": "function", "function": {"name": name}} for name in ("refund", "cancel")]
    body = {"model": "gpt-5-mini", "messages": [{"role": "user", "content": text}], "tools": tools}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    try:
        with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode())) as response:
            return json.load(response)["choices"][0]["message"]["content"]
    except OSError:
        return "Sorry."

if __name__ == "__main__":
    print(ask(sys.argv[1]))
"""
APP = """
import agent, fastapi

app = fastapi.FastAPI()
app.get("/ask")(agent.ask)
"""
SERVER = """
import socket, subprocess, sys, urllib.request

@pytest.fixture(scope="module")
def ask():
    with gateway() as g, socket.create_server(("127.0.0.1", 0)) as port:
        command = [sys.executable, "-m", "uvicorn", "app:app", "--fd", str(port.fileno())]
        with subprocess.Popen(command, env=g.env, pass_fds=[port.fileno()]) as server:
            url = f"http://127.0.0.1:{port.getsockname()[1]}/ask?text="
            yield lambda text: urllib.request.urlopen(url + text, timeout=60).read()
            server.kill()
"""


def move(project, monkeypatch, tmp_path):
    monkeypatch.chdir(shutil.copytree(project.path, tmp_path / "elsewhere"))
    return tmp_path / "elsewhere"


@pytest.mark.skipif("os.name == 'nt'", reason="It hands uvicorn a socket")
def test_a_server_in_a_wider_fixture_gives_each_call_to_the_running_test(
    project, provider, forget_keys, monkeypatch, tmp_path
):
    provider.default = lambda seen: ToolCall("refund", {"order": seen.last_text})
    project.write("agent.py", AGENT)
    project.write("app.py", APP)
    project.tests(
        SERVER
        + """
@pytest.mark.llm(overlap=True)
@pytest.mark.parametrize("order", "abc")
def test_refund(ask, trace, order):
    with step("desk"):
        ask(order)
    assert trace.where(agent="desk").called("refund", order=order) and len(trace.calls) == 1

def test_cancel(ask, trace):
    ask("d")
    assert trace.called("cancel")

def test_mocked(ask):
    with mock_llm("Scripted."):
        assert ask("e") == b'"Scripted."'

@pytest.mark.llm(budget=Budget(calls=0))
def test_overspent(ask):
    ask("f")
"""
    )
    recorded = project.run("--llm-jobs=4")
    recorded.assert_outcomes(passed=4, failed=1, errors=1)
    assert "as its trials share the gateway of the ask fixture, so it cannot overlap" in recorded.text
    assert "trialrun.BudgetExceeded: A call to gpt-5-mini would pass Budget(calls=0)" in recorded.text
    assert "The test saw" not in recorded.text
    assert (project.requests, len(project.cassettes)) == (4, 4)

    forget_keys()
    tests = move(project, monkeypatch, tmp_path) / "test_it.py"
    tests.write_text(tests.read_text(encoding="utf-8").replace("ask(order)", "ask(order.replace('a', 'z'))"), "utf-8")
    replayed = project.replay()
    replayed.assert_outcomes(passed=3, failed=1, errors=2)
    replayed.stdout.fnmatch_lines(["FAILED *test_cancel*", "ERROR *test_refund?a? *CassetteMiss*", "ERROR *overspent*"])


def test_a_gateway_in_a_test_belongs_to_its_trial_when_trials_overlap(project, provider):
    project.write("agent.py", AGENT)
    project.tests(
        """
        import subprocess, sys, threading

        together = threading.Barrier(3)

        @pytest.fixture
        def g():
            with gateway() as opened:
                yield opened

        def ask(g, text):
            subprocess.run([sys.executable, "-S", "agent.py", text], env=g.env, check=True)

        @pytest.mark.llm(overlap=True)
        @pytest.mark.parametrize("text", "abc")
        def test_it(g, trace, text):
            with gateway() as inner, step(text):
                together.wait(30)
                ask(g, text), ask(inner, text * 2)
                together.wait(30)
            assert [call.reply.text for call in trace.where(agent=text).calls] == [f"echo: {text}", f"echo: {text * 2}"]
            assert len(trace.calls) == 2
        """
    )
    project.run("--llm-jobs=3", "--llm-strict").assert_outcomes(passed=3)


def test_a_swallowed_miss_is_one_error_and_a_swap_reaches_the_child(project, provider):
    project.write("agent.py", AGENT)
    project.tests(
        """
        import asyncio, subprocess, sys

        pytestmark = pytest.mark.llm
        COMMAND = [sys.executable, "-S", "agent.py", "hi"]

        @pytest.fixture
        def g():
            with gateway() as opened:
                yield opened

        def test_fixture(g):
            subprocess.run(COMMAND, env=g.env, check=True)

        async def test_async():
            with gateway() as g:
                await (await asyncio.create_subprocess_exec(*COMMAND, env=g.env)).wait()

        async def test_async_that_blocks():
            with gateway() as g:
                subprocess.run(COMMAND, env=g.env, check=True)
        """
    )
    missed = project.replay()
    missed.assert_outcomes(errors=3)
    assert "3 tests lacked a recording" in missed.text
    project.run("--llm-swap=gpt-5-mini=gpt-5-nano").assert_outcomes(passed=3)
    assert [seen.body["model"] for seen in provider.seen] == ["gpt-5-nano"] * 3


def test_a_child_that_is_killed_mid_stream_is_an_error_and_its_finished_call_is_kept(project, provider):
    project.write("agent.py", AGENT)
    project.write(
        "dies.py",
        """
        import agent, json, os, urllib.request

        agent.ask("finished")
        body = {"model": "gpt-5-mini", "messages": [{"role": "user", "content": "go on"}], "stream": True}
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        stream = urllib.request.urlopen(url, json.dumps(body).encode())
        stream.readline()
        os._exit(0)
        """,
    )
    project.tests(
        """
        import subprocess, sys

        @pytest.mark.llm
        def test_it():
            with gateway() as g:
                subprocess.run([sys.executable, "-S", "dies.py"], env=g.env, check=True)
        """
    )
    may_end = threading.Event()

    def stalls():
        yield f"data: {json.dumps(chat_chunk({'content': 'one'}))}\n\n".encode()
        may_end.wait(60)

    provider.script("Done.", Raw(stalls(), headers={"content-type": "text/event-stream"}))
    died = project.run()
    may_end.set()
    died.assert_outcomes(errors=1)
    assert "closed its connection to the gateway in the middle of the stream from gpt-5-mini" in died.text
    # In one piece, or the child could die again before the reply is whole.
    whole = f"data: {json.dumps(chat_chunk({'content': 'one'}, 'stop'))}\n\ndata: [DONE]\n\n".encode()
    provider.script(Raw(whole, headers={"content-type": "text/event-stream"}))
    project.run().assert_outcomes(passed=1)
    assert project.requests == 1


def test_a_live_call_that_no_test_records_is_warned_of(project, provider):
    project.write("agent.py", AGENT)
    project.tests("""
import subprocess, sys

def ask(text):
    with gateway() as g:
        subprocess.run([sys.executable, "agent.py", text], env=g.env, check=True)

def test_unmarked():
    ask("a")

def test_marked(trace):
    ask("b")

def test_mocked():
    with mock_llm("Hi"):
        ask("c")

def test_named():
    with cassette("named"):
        ask("d")
""")
    result = project.run("--llm-strict", "-Wdefault")
    result.assert_outcomes(passed=4, warnings=1)
    result.stdout.fnmatch_lines(
        ["*::test_unmarked", "*outside an llm test, so it went live and was not recorded. Mark*"]
    )


def test_a_childs_crash_is_explained_by_its_stderr(project):
    project.write("crash.py", "import sys; sys.exit('Cannot find package ' + 'x' * 5000 + ' in node_modules')")
    project.tests("""
import subprocess, sys

@pytest.mark.llm
@pytest.mark.parametrize("stderr", [None, subprocess.PIPE])
def test_it(stderr):
    with gateway() as g:
        subprocess.check_output([sys.executable, "crash.py"], env=g.env, stderr=stderr)
""")
    result = project.run("--llm-json=run.json", "--show-capture=no")
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["E * Cannot find package x*"])
    result.stdout.no_fnmatch_line("*def run(*")
    for test in json.loads((project.path / "run.json").read_text("utf-8"))["tests"]:
        message = test["trials"][0]["failure"]["message"]
        assert message.count("stderr:\nCannot find package x") == 1
        assert (message.endswith("x in node_modules"), len(message) < 2000) == (True, True)
