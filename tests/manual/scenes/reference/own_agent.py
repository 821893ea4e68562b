from support.portable import AWS_KEYS, NO_AWS_FILES

from trialrun import ToolCall

REPLIES = {"order 7310": ToolCall("refund_status", {"order_id": "7310"})}


def prepare(project, monkeypatch):
    for name, value in (AWS_KEYS | NO_AWS_FILES | {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": project.provider.url}).items():
        monkeypatch.setenv(name, value)
