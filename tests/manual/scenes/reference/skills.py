from trialrun import ToolCall


def prepare(project, monkeypatch):
    usual = project.provider.default

    def reply(seen):
        if seen.request.messages[-1].role == "tool":
            return "You have 45 days."
        return ToolCall("load_skill", {"name": "returns"}) if seen.request.tools else usual(seen)

    project.provider.default = reply
