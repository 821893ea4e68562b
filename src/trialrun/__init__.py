"""pytest for LLM prompts, agents, MCP servers and skills."""
