import pytest

from trialrun import ToolCall

pytest.importorskip("mcp.server.mcpserver", reason="The page's server is written for mcp 2")

REPLIES = {
    "<criterion>": {"reason": "It does.", "verdict": "PASS"},
    "send a pan back": "Of course, for 30 days.",
    "charged twice": {"team": "billing"},
    "refund for order 7310": ToolCall("refund_status", {"order_id": "7310"}),
}
