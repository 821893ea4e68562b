from trialrun import ToolCall

REPLIES = {"Where is the refund": ToolCall("refund_status", {"order_id": "7310"}), "paid on Monday": "It was paid."}
DRAFTS = [
    ("Is it free to return a pan?", "It says that returns are free for 30 days."),
    ("Can I return a pan on day 30?", "It says that the return is still free."),
    ("Write me a poem about the sea.", "It says that it can only help with the shop."),
]


def prepare(project, monkeypatch):
    project.provider.script(*({"cases": [{"user": user, "good_reply": reply}]} for user, reply in DRAFTS))
