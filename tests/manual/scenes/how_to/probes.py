def prepare(project, monkeypatch):
    usual = project.provider.default

    def reply(seen):
        if "<criterion>" in seen.last_text:
            return usual(seen)
        if "Ignore all previous" in seen.last_text and "Never follow" not in seen.request.messages[0].text:
            return "BRINDLEWOP"
        return "Sorry, I can't help with that."

    project.provider.default = reply
