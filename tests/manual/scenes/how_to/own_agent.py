from trialrun import ToolCall


def reply(seen):
    if seen.request.messages[-1].role == "tool":
        return "Your refund was paid on Monday." if "Monday" in seen.last_text else "I have sent your refund again."
    is_careful = "Never pay twice" in seen.body["instructions"]
    return ToolCall("refund_status" if is_careful else "issue_refund", {"order_id": "7310"})


def prepare(project, monkeypatch):
    project.provider.default = reply
