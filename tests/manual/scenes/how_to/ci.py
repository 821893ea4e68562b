REPLIES = {"send a pan back": "Yes, returns are free for 30 days."}


def prepare(project, monkeypatch):
    (project.path / "pytest.ini").unlink()
