"""The trace of a test's model calls, and the checks on its tool calls."""
