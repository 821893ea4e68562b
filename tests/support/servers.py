"""MCP servers for the tests, on either major version of the SDK."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from trialrun import MCPServer

BARE = [sys.executable, "-S", str(Path(__file__).with_name("bare_server.py"))]


def bare(*quirks, **options):
    return MCPServer(command=[*BARE, *quirks], **options)


def sdk_server(name, **options):
    try:
        from mcp.server.mcpserver import MCPServer as Server
    except ImportError:
        from mcp.server.fastmcp import FastMCP as Server
    return Server(name, log_level="ERROR", **options)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def listening(command, port, **options):
    """The process of `command`, once it accepts connections."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        try:
            while not _accepts(port):
                assert process.poll() is None
                time.sleep(0.05)
            yield process
        finally:
            process.kill()


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
