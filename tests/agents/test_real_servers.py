"""The reference servers, as published. `dev.py test` installs them; server-everything needs Node.js."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.servers import free_port, listening

from trialrun import Agent, MCPServer, MCPServerError, ToolCall, mock_llm

pytestmark = pytest.mark.slow
PYTHON = sys.executable
EVERYTHING = ["node", Path(sys.prefix) / "node_modules/@modelcontextprotocol/server-everything/dist/index.js"]

needs_everything = pytest.mark.skipif(not EVERYTHING[1].exists(), reason="server-everything is not installed")


def test_the_time_server():
    convert = {"source_timezone": "UTC", "time": "09:00", "target_timezone": "Asia/Tokyo"}
    with MCPServer(command=[PYTHON, "-m", "mcp_server_time", "--local-timezone=UTC"]).connect() as client:
        assert "Mars/Olympus" in client.call_tool("get_current_time", {"timezone": "Mars/Olympus"}).error
        with mock_llm(ToolCall("convert_time", convert), "Six in the evening."):
            result = Agent(mcp_servers=[client]).run("What is 9:00 UTC in Tokyo?")
    assert result.called("convert_time", target_timezone="Asia/Tokyo")
    assert "T18:00:00+09:00" in result.tool_calls[0].data["target"]["datetime"]


def test_the_git_server_really_commits(tmp_path):
    def git(*arguments):
        return subprocess.run(["git", *arguments], cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    git("init")
    (tmp_path / "notes.txt").write_text("Buy pans", encoding="utf-8")
    where = {"repo_path": str(tmp_path)}
    steps = [ToolCall("git_add", where | {"files": ["notes.txt"]}), ToolCall("git_commit", where | {"message": "Note"})]
    author = {f"GIT_{role}_{field}": "ada" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")}
    with mock_llm(steps, "Committed."):
        server = MCPServer(command=[PYTHON, "-m", "mcp_server_git"], env=author)
        result = Agent(mcp_servers=[server]).run("Commit my notes.")
    assert [call.error for call in result.tool_calls] == [None, None]
    assert git("log", "--format=%an %s", "--name-only").split() == ["ada", "Note", "notes.txt"]


@pytest.fixture
def everything_over_http(tmp_path):
    # It takes no host, and would listen on every interface.
    loopback = tmp_path / "loopback.cjs"
    loopback.write_text(
        "const server = require('net').Server.prototype, listen = server.listen;\n"
        "server.listen = function (port, ...rest) { return listen.call(this, Number(port), '127.0.0.1', ...rest); };",
        encoding="utf-8",
    )
    port = free_port()
    command = ["node", "--require", loopback, EVERYTHING[1], "streamableHttp"]
    with listening(command, port, env=os.environ | {"PORT": str(port)}) as process:
        yield MCPServer(url=f"http://127.0.0.1:{port}/mcp"), process


@needs_everything
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_server_everything(request, transport):
    is_http = transport == "http"
    server = request.getfixturevalue("everything_over_http")[0] if is_http else MCPServer(command=EVERYTHING)
    calls = [
        ToolCall("echo", {"message": "Łódź ✓"}),
        ToolCall("get-sum", {"a": 2, "b": "three"}),
        ToolCall("get-tiny-image"),
        ToolCall("get-structured-content", {"location": "Chicago"}),
    ]
    with mock_llm(calls, "Done."):
        echo, wrong, image, weather = Agent(mcp_servers=[server]).run("Try your tools.").tool_calls
    assert echo.result == "Echo: Łódź ✓"
    assert "number" in wrong.error
    assert "[image image/png]" in image.result
    assert "temperature" in weather.data


@needs_everything
def test_server_everything_going_down_is_an_error(everything_over_http):
    server, process = everything_over_http
    with server.connect() as client:
        assert client.call_tool("echo", {"message": "hi"}).error is None
        process.kill()
        process.wait()
        with pytest.raises(MCPServerError, match="during the call to echo"):
            client.call_tool("echo", {"message": "hi"})
