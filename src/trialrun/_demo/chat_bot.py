"""The code under test: a program that knows nothing of trialrun, and could be in any language. It talks to Ollama."""

import json
import os
import sys
from urllib.request import Request, urlopen

PARCELS = {"CK-2044": "at the Cork depot, due on Friday", "CK-7310": "delivered on Monday"}
ORDER = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOL = {"type": "function", "function": {"name": "track", "description": "Find a parcel.", "parameters": ORDER}}


def chat(messages: list[dict]) -> dict:
    body = {"model": "smollm2", "messages": messages, "tools": [TOOL], "stream": False, "options": {"temperature": 0}}
    url = os.environ.get("OLLAMA_HOST", "http://localhost:11434") + "/api/chat"
    with urlopen(Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})) as response:
        return json.load(response)["message"]


messages = [{"role": "user", "content": sys.argv[1]}]
reply = chat(messages)
if calls := reply.get("tool_calls"):
    places = [PARCELS.get(call["function"]["arguments"].get("order_id"), "no such order") for call in calls]
    reply = chat([*messages, reply, *({"role": "tool", "content": place} for place in places)])
print(reply["content"])
