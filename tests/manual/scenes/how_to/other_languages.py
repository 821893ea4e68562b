import sys
from pathlib import Path

import pytest

from trialrun import ToolCall

REPLIES = {
    "order 7310": ToolCall("refund_status", {"order_id": "7310"}),
    "paid on Monday": "Your refund was paid on Monday.",
}
PACKAGES = Path(sys.prefix, "node_modules")
INSTEAD = {
    "python3 -m venv .venv && source .venv/bin/activate": "true",
    "pip install path/to/this/clone": "true",
    "npm install openai": f"ln -s '{PACKAGES}' node_modules",
}


def prepare(project, monkeypatch):
    if not (PACKAGES / "openai").exists():
        pytest.skip("Node's openai package is not installed")
