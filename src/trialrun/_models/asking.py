"""Writing a request for one provider, with the schema in the prompt where the endpoint cannot take it natively."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

from trialrun._core.calls import Role
from trialrun._core.jsonish import to_json
from trialrun._core.messages import Message
from trialrun._models.providers import Provider
from trialrun._models.sending import Sender
from trialrun._pipeline.attempt import Exchange
from trialrun._protocols.codec import SCHEMA_HEADING, OutputSchema, Reply, Request
from trialrun._protocols.routes import ANTHROPIC, OPENAI_CHAT, Route
from trialrun._runtime.journal import clear_error

_ABOUT_THE_SCHEMA = re.compile(
    r"response_?format|schema|output_config|text\.format|structured output|json mode|mime_?type|grammar|ref loop",
    re.IGNORECASE,
)


async def ask(
    sender: Sender, request: Request, *, role: Role = "subject", keep: Callable[[Reply], bool] | None = None
) -> Exchange:
    """An exchange that holds a reply. Raises `ProviderError` if none could be had."""
    provider = sender.provider

    def starter(form: Request) -> Callable[[], Exchange]:
        route = _route(provider, form)
        return lambda: Exchange(route, role=role, free=provider.free, keep=keep)

    native, in_prompt = _forms(provider, request)
    # A refusal is never recorded, so a replay has to know by itself that it took the second form.
    if in_prompt is not None and starter(in_prompt)().is_recorded():
        native, in_prompt = in_prompt, None
    exchange = await sender.send(starter(native))
    if in_prompt is not None and exchange.error is not None and _schema_was_refused(exchange):
        clear_error(exchange.error)
        exchange = await sender.send(starter(in_prompt))
    if exchange.error is not None:
        raise exchange.error
    return exchange


def describe_schema(output: OutputSchema) -> str:
    """Without the outline at the end, small models answer with the schema itself."""
    fields = ", ".join(f"{to_json(name)}: ..." for name in output.schema.get("properties", ())) or "..."
    return (
        f"{SCHEMA_HEADING}\n{to_json(output.schema)}\n"
        f"Reply with the filled-in JSON object and nothing else: {{{fields}}}"
    )


def _forms(provider: Provider, request: Request) -> tuple[Request, Request | None]:
    """The request to send, and the one to fall back on if the endpoint refuses the schema."""
    if request.output is None:
        return request, None
    described = replace(request, messages=_with_instruction(request.messages, describe_schema(request.output)))
    in_prompt = replace(described, output=None)
    if provider.codec is ANTHROPIC and not request.output.strict:
        return in_prompt, None
    # Compatible servers may ignore a schema, or enforce it without ever showing it to the model.
    return request if provider.serves(request.model) else described, in_prompt


def _with_instruction(messages: list[Message], instruction: str) -> list[Message]:
    """Joined to the system prompt, since many chat templates allow only one."""
    if messages[0].role == "system":
        return [Message("system", f"{messages[0].text}\n\n{instruction}"), *messages[1:]]
    return [Message("system", instruction), *messages]


def _route(provider: Provider, request: Request) -> Route:
    body = provider.codec.write_request(request)
    # OpenAI's reasoning models refuse the older name, and many compatible servers know no other.
    if provider.codec is OPENAI_CHAT and request.max_tokens is not None and provider.serves(request.model):
        body = {"max_completion_tokens" if name == "max_tokens" else name: value for name, value in body.items()}
    return Route(provider.codec, body)


def _schema_was_refused(exchange: Exchange) -> bool:
    fault = exchange.fault
    return fault is not None and fault.status in (400, 422, 501) and _ABOUT_THE_SCHEMA.search(fault.detail) is not None
