from trialrun import ToolCall


def reply(seen):
    if seen.request.messages[-1].role == "tool":
        return "You have 45 days, if it is unused."
    if any(word in seen.last_text and word in seen.request.messages[0].text for word in ("return", "swap")):
        return ToolCall("load_skill", {"name": "returns"})
    return "Please ask at the shop."


def prepare(project, monkeypatch):
    project.provider.default = reply
