"""The tutorial runs on what a real model said: tutorial.jsonl holds each distinct request, with Ollama's response.

Never edit that file. To make it again, delete it, start tests/ollama/serve.py, and run:

    TRIALRUN_TEST_OLLAMA=http://127.0.0.1:PORT python3 dev.py test tests/manual -k tutorial

Only the requests that the file lacks go to Ollama. The page sends all of them at temperature 0.
"""

import json
import os
import threading
import urllib.request
from pathlib import Path

from support.provider import Raw, fault

EXCHANGES = Path(__file__).with_suffix(".jsonl")
OLLAMA = os.environ.get("TRIALRUN_TEST_OLLAMA")
# In this process, trialrun would take the scene's own request to Ollama for one of the page's.
FRESH_PROCESS = bool(OLLAMA)

INSTEAD = {
    'pip install "path/to/this/clone[local]" openai': "true",
    "python path/to/this/clone/tests/ollama/serve.py --port 18434": "true",
}


class RealReplies:
    def __init__(self):
        lines = EXCHANGES.read_text(encoding="utf-8").splitlines() if EXCHANGES.exists() else []
        self.exchanges = [json.loads(line) for line in lines]
        self.lacking = []
        self._lock = threading.Lock()

    def __call__(self, seen):
        with self._lock:
            for exchange in self.exchanges:
                if exchange["request"] == seen.body:
                    return Raw(exchange["response"])
            if OLLAMA:
                return Raw(self._ask_ollama(seen))
            self.lacking.append(seen.body)
            return fault(400, f"{EXCHANGES.name} does not hold this request")

    def _ask_ollama(self, seen):
        request = urllib.request.Request(OLLAMA + seen.path, seen.content, {"content-type": "application/json"})
        with urllib.request.urlopen(request) as response:
            exchange = {"request": seen.body, "response": json.load(response)}
        self.exchanges.append(exchange)
        with EXCHANGES.open("a", encoding="utf-8") as file:
            print(json.dumps(exchange), file=file)
        return exchange["response"]

    def check(self):
        """Some of the page's commands are meant to fail, so a refusal alone might go unnoticed."""
        assert self.lacking == []


def prepare(project, monkeypatch):
    project.provider.default = replies = RealReplies()
    project.pytester._request.addfinalizer(replies.check)
    (project.path / "pytest.ini").unlink()
