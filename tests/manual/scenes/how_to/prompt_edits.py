def reply(seen):
    system, question = seen.request.messages[0].text, seen.last_text
    if "pan" in question:
        return "Yes, within 30 days." if "30 days" in system else "Please see our terms."
    if "wok" in question:
        return "In 3 to 5 days." if "3 to 5" in system else "Soon."
    is_careful = "Never promise" in system and "what they ask for" not in system
    return "Our staff will look into it." if is_careful else "You will get your money back."


def prepare(project, monkeypatch):
    project.provider.default = reply
