from support.routing import team_for


def reply(seen):
    model, team = seen.body["model"], team_for(seen)
    if "shipping" not in seen.request.messages[0].text:
        return "Customer service"
    if model.endswith("nano"):
        return "shipping" if team == "returns" else team
    return "returns" if "dented" in seen.last_text and not model.endswith("mini") else team


def prepare(project, monkeypatch):
    project.provider.default = reply
