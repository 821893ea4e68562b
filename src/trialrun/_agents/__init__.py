"""The harness that puts a model in front of tools, MCP servers, skills and a simulated user."""
