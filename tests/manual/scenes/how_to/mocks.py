def prepare(project, monkeypatch):
    """The page says that a mock needs no key."""
    monkeypatch.delenv("OPENAI_API_KEY")
