"""The public `with` blocks. Each adds a budget, an observer, a label, a mock or a cassette to the context."""
