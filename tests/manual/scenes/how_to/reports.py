def _about_returns(seen):
    is_exact = "Quote the policy" in seen.request.messages[0].text
    return "Yes. Returns are free for 30 days." if is_exact else "Yes, within a month of delivery."


REPLIES = {"return a pan": _about_returns, "arrive": "It takes 2 to 4 days."}


def prepare(project, monkeypatch):
    choose = project.provider.default
    project.provider.default = lambda seen: reply(seen) if callable(reply := choose(seen)) else reply
