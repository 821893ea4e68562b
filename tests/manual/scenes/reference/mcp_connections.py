import pytest

pytest.importorskip("mcp.server.mcpserver", reason="The page's server is written for mcp 2")
