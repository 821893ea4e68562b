"""Ambient state and file I/O: the configuration, the context of a call, the journal, and the sync bridge."""
