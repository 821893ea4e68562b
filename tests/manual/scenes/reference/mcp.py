import pytest

pytest.importorskip("mcp.server.mcpserver", reason="The page's server is written for mcp 2")

REPLIES = {"send a pan back": "Of course, for 30 days."}
