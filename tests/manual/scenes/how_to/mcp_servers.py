import pytest

from trialrun import ToolCall

pytest.importorskip("mcp.server.mcpserver", reason="The page's server is written for mcp 2")


def reply(seen):
    if seen.request.messages[-1].role == "tool":
        return "Your refund has been paid." if "paid" in seen.last_text else "Order 7310 was delivered."
    fitting = [tool.name for tool in seen.request.tools if "refund" in tool.description]
    return ToolCall(fitting[0] if fitting else "order_status", {"order_id": "7310"})


def prepare(project, monkeypatch):
    project.provider.default = reply
