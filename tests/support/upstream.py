"""A front door with no network, for testing the pipeline by itself."""

import json
from collections import deque

from trialrun._cassettes.recorder import Recorder
from trialrun._cassettes.store import CassetteFile, Owner
from trialrun._pipeline.handle import handle
from trialrun._pipeline.wire import Address, WireRequest, WireResponse
from trialrun._protocols.routes import OPENAI_CHAT, Route
from trialrun._runtime.awaiting import run_blocking
from trialrun._runtime.context import current_context, owned_by

URL = "https://provider.test/v1/chat/completions"


class Chunks:
    def __init__(self, chunks):
        self._chunks = deque(chunks)

    async def read(self):
        chunk = self._chunks.popleft() if self._chunks else None
        if isinstance(chunk, BaseException):
            raise chunk
        return chunk

    async def close(self):
        self._chunks.clear()


def response(body, status=200, **headers):
    """`body` is JSON data, or a list of byte chunks and of exceptions to raise in their place."""
    chunks = body if isinstance(body, list) else [json.dumps(body).encode()]
    headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return WireResponse(status, headers, Chunks(chunks), is_connected=True)


def reply(text="hello"):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return response({"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 20}})


def refusal(status, code=None, **headers):
    return response({"error": {"message": "no", "code": code}}, status, **(headers or {"retry_after_ms": 0}))


def events(*texts):
    deltas = [{"choices": [{"delta": {"content": text}}]} for text in texts]
    deltas.append({"choices": [{"delta": {}, "finish_reason": "stop"}]})
    return [*(f"data: {json.dumps(delta)}\n\n".encode() for delta in deltas), b"data: [DONE]\n\n"]


class Upstream:
    """Gives each scripted response in turn, or raises it."""

    is_blocking = False

    def __init__(self, *script, url=URL, headers=None):
        self.script = deque(script)
        self.sent = 0
        self._address = Address(url, headers or {})

    async def address(self):
        return self._address

    async def send(self):
        self.sent += 1
        scripted = self.script.popleft()
        scripted = scripted() if callable(scripted) else scripted
        if isinstance(scripted, BaseException):
            raise scripted
        return scripted


def request(text="hi", model="m", *, body=None, **options):
    messages = [{"role": "user", "content": text}]
    return WireRequest(Route(OPENAI_CHAT, {"model": model, "messages": messages, **(body or {})}), **options)


def call(upstream, wire=None, **options):
    """One request through the pipeline, as `Model` makes it unless `is_own` says otherwise."""
    wire = wire or request(**({"is_own": True} | options))
    return run_blocking(handle(wire, current_context(), upstream))


def read_all(attempt):
    return b"".join(iter(lambda: run_blocking(attempt.stream.read()), None))


def cassette_at(path):
    """A block in which a new trial uses the cassette."""
    return owned_by(recorder=Recorder(CassetteFile(path, Owner("test", "test_it")), lambda: "pytest"))
