from collections import Counter

from support.routing import team_for


def prepare(project, monkeypatch):
    asked = Counter()

    def reply(seen):
        system, question = seen.request.messages[0].text, seen.last_text
        asked[system, question] += 1
        times = asked[system, question]
        if "send a pan back" not in question:
            is_unlucky = "parcel" in question and "Refunds" not in system and times == 1
            return "returns" if is_unlucky else team_for(seen)
        if "30 days" not in system:
            return "Yes, returns are free."
        return "Yes, within a month." if times == 7 else "Yes, within 30 days."

    project.provider.default = reply
