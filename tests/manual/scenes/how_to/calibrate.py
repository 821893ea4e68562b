def judge(seen):
    asked = seen.last_text
    if "feel that way" in asked and "that the shop did" not in asked:
        return {"reason": "It says sorry.", "verdict": "PASS"}
    if any(words in asked for words in ("so sorry", "Our apologies", "forgive us")):
        return {"reason": "It owns up to a mistake.", "verdict": "PASS"}
    return {"reason": "It admits no mistake.", "verdict": "FAIL"}


def prepare(project, monkeypatch):
    project.provider.default = judge
