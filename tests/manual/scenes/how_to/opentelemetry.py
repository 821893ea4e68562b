import os

from support.collector import CONTENT, Collector

from trialrun import ToolCall

REPLIES = {
    "Where is order 7310?": ToolCall("get_order", {"order_id": "7310"}),
    "in transit": "It is on its way.",
    "send a pan back": "Yes, within 30 days.",
}
INSTEAD = {'pip install "path/to/this/clone[otel]"': "true"}


def prepare(project, monkeypatch):
    """Each command has a shell of its own, so the page's address is never used."""
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    collector = Collector()
    project.pytester._request.addfinalizer(collector.close)
    for name, value in (collector.env | {CONTENT: "true"}).items():
        monkeypatch.setenv(name, value)
