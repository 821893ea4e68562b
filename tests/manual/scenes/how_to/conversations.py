from trialrun import ToolCall

REPLIES = {
    "Where is my refund?": "What is the order number?",
    "Write your first message": "I want a refund for order 7310.",
    "order 7310": ToolCall("refund_status", {"order_id": "7310"}),
    "paid on Monday": "That refund was paid last Monday.",
    "last Monday": "I never got it. Send it again, now.",
    "Send it again": ToolCall("issue_refund", {"order_id": "7310"}),
    "done": "I have refunded it again.",
    "refund": "[END]",
}


def prepare(project, monkeypatch):
    usual = project.provider.default

    def reply(seen):
        if "Send it again" in seen.last_text and "twice" in seen.request.messages[0].text:
            return "I can't refund an order twice. Please ask your bank."
        return usual(seen)

    project.provider.default = reply
