from trialrun import ToolCall

REPLIES = {"refund for order 7310": ToolCall("refund_status", {"order_id": "7310"})}
