"""One conversation as each library keeps it: "Refund 7", a call refund(id=7), its result "ok", and "Done."."""

ARGS, JSON_ARGS = {"id": 7}, '{"id": 7}'
ASK, DONE = {"role": "user", "content": "Refund 7"}, {"role": "assistant", "content": "Done."}
RESULT = {"role": "tool", "tool_call_id": "c", "content": "ok"}
OPENAI = {"id": "c", "type": "function", "function": {"name": "refund", "arguments": JSON_ARGS}}
ANTHROPIC = {"type": "tool_use", "id": "c", "name": "refund", "input": ARGS}
RESPONSES = {"type": "function_call", "id": "fc", "call_id": "c", "name": "refund", "arguments": JSON_ARGS}
LANGCHAIN = {"name": "refund", "args": ARGS, "id": "c", "type": "tool_call"}
VERCEL = {"toolCallId": "c", "toolName": "refund"}
INVOCATION = VERCEL | {"state": "result", "args": ARGS, "result": "ok"}


def by(role, *parts, key="content"):
    return {"role": role, key: list(parts)}


def text(words):
    return {"type": "text", "text": words}


def langchain(content="", **fields):
    return [
        {"type": "human", "content": "Refund 7"},
        {"type": "ai", "content": content, "tool_calls": [LANGCHAIN], **fields},
        {"type": "tool", "content": "ok", "tool_call_id": "c", "status": "success"},
        {"type": "ai", "content": ["Done", text(".")], "response_metadata": {"finish_reason": "stop"}},
    ]


def vercel_ui(*parts):
    return [by("user", text("Refund 7"), key="parts"), by("assistant", *parts, text("Done."), key="parts")]


LAYOUTS = {
    "openai": [ASK, {"role": "assistant", "tool_calls": [OPENAI]}, RESULT, DONE],
    "anthropic": [
        ASK,
        by("assistant", {"type": "thinking", "thinking": "Hm", "signature": "s"}, ANTHROPIC),
        by("user", {"type": "tool_result", "tool_use_id": "c", "content": [text("ok")]}),
        DONE,
    ],
    "responses": [
        ASK,
        {"type": "reasoning", "summary": []},
        RESPONSES,
        {"type": "function_call_output", "call_id": "c", "output": "ok"},
        by("assistant", {"type": "output_text", "text": "Done."}) | {"type": "message", "status": "completed"},
    ],
    "langchain-on-openai": langchain(additional_kwargs={"tool_calls": [OPENAI]}),
    "langchain-on-anthropic": langchain([ANTHROPIC | {"input": {}, "partial_json": JSON_ARGS}]),
    "langchain-on-responses": langchain([RESPONSES]),
    "langchain-on-gemini": langchain(additional_kwargs={"function_call": OPENAI["function"]}),
    "langchain-blocks": langchain([LANGCHAIN]),
    "langfuse": [ASK, {"role": "assistant", "additional_kwargs": {"tool_calls": [OPENAI]}}, RESULT, DONE],
    "langfuse-parsed": [ASK, {"role": "assistant", "content": "", "tool_calls": [LANGCHAIN]}, RESULT, DONE],
    "vercel": [
        ASK,
        by("assistant", VERCEL | {"type": "tool-call", "input": ARGS}),
        by("tool", VERCEL | {"type": "tool-result", "output": {"type": "text", "value": "ok"}}),
        DONE,
    ],
    "vercel-4": [
        ASK,
        by("assistant", VERCEL | {"type": "tool-call", "args": ARGS}),
        by("tool", VERCEL | {"type": "tool-result", "result": "ok"}),
        DONE,
    ],
    "vercel-ui": vercel_ui(
        {"type": "step-start"},
        {"type": "tool-refund", "toolCallId": "c", "state": "output-available", "input": ARGS, "output": "ok"},
        {"type": "step-start"},
    ),
    "vercel-ui-4": vercel_ui({"type": "tool-invocation", "toolInvocation": INVOCATION}),
    "vercel-ui-4-no-parts": [ASK, DONE | {"toolInvocations": [INVOCATION]}],
}
