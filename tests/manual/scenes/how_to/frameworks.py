import importlib

from trialrun import ToolCall


def reply(seen):
    if "title" in seen.last_text:
        return "Refund for order 7310"
    if "Monday" in seen.last_text:
        return "Your refund was paid on Monday."
    if seen.request.tools[0].name == "transfer_to_refunds":
        return ToolCall("transfer_to_refunds", {})
    return ToolCall("refund_status", {"order_id": "7310"})


def prepare(project, monkeypatch):
    project.provider.default = reply
    # pytester forgets what a run imported, so each of the page's runs would import these again.
    for name in ("agents", "langchain_openai", "langgraph.prebuilt", "pydantic_ai.models.openai"):
        importlib.import_module(name)
