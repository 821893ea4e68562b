"""MCP servers. The SDK takes seconds to import, so only `protocol` and the transports do, on the first connection."""
