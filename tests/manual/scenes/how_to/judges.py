LABEL = "Yes, returns are free for 30 days. Print a label from your order page."
REPLIES = {
    "<text-a>\nYes": {"reason": "A answers the question, and B only points to the terms.", "winner": "A"},
    "<text-b>\nYes": {"reason": "B answers the question, and A only points to the terms.", "winner": "B"},
    "Print a label": {"reason": "It says to print a label.", "verdict": "PASS"},
    "what to do next": {"reason": "It gives the policy, but no step to take.", "verdict": "FAIL"},
    "Express": {"reason": "The sources mention no express delivery.", "verdict": "not stated"},
    "<criterion>": {"reason": "The first source says so.", "verdict": "correct"},
    "get a wok": "Delivery takes 3 to 5 working days. Express delivery is next day.",
    "send a pan back": "Yes, returns are free for 30 days.",
}


def prepare(project, monkeypatch):
    usual = project.provider.default
    project.provider.default = lambda seen: LABEL if "get a label" in seen.request.messages[0].text else usual(seen)
