from support.routing import team_for


def prepare(project, monkeypatch):
    project.provider.default = team_for
