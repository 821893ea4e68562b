"""Drafting tests: a project's first files, cases from a prompt, a test from a trace, and tasks for an MCP server."""
