"""Asking about a conversation that has images, of a model that may not take them. None is ever dropped in silence."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial

from trialrun._core.calls import Call, Role
from trialrun._core.errors import JudgeError, NotMeasuredError, ProviderError, UsageError
from trialrun._core.images import CANNOT_SEE, COMMON_TYPES
from trialrun._core.jsonish import JsonObject, as_object
from trialrun._core.messages import Message
from trialrun._models.asking import Target, ask
from trialrun._models.providers import Access, Post, Provider
from trialrun._protocols.codec import Reply, Request
from trialrun._protocols.images import LEFT_OUT, without_images, without_note
from trialrun._runtime.reporting import clear_error, record_error, warn

_TAKES_NO_IMAGES = re.compile(
    r"(?:not|n't) (?:\w+ ){0,2}(?:support|accept|allow)\w* (?:\w+ ){0,2}(?:image|vision|multi-?modal)"
    r"|(?:image|vision|multi-?modal)\w* (?:input |content |modality )?(?:is |are )?"
    r"(?:not (?:supported|enabled)|only supported by)"
    r"|unknown variant .?image_url|not a multi-?modal model|no endpoints found that support image"
    r"|content.{0,3} must be a string",
    re.IGNORECASE,
)
# DeepSeek lists images as unsupported for these, and its endpoint in Anthropic's format does not refuse them.
_DROPS_IMAGES = re.compile(r"deepseek-(?:chat|reasoner|r1|v3|v4-pro)(?!.*(?:vl|vision))", re.IGNORECASE)
_OLLAMA_SECONDS = 10.0


async def ask_with_images(
    target: Target,
    request: Request,
    *,
    role: Role = "subject",
    keep: Callable[[Reply], bool] | None = None,
    real_names: Mapping[str, str] | None = None,
) -> Call:
    """Like `ask`. A tool's images are left out with a warning if the model takes none. Any other is then an error."""
    name = f"{target.provider.name}:{request.model}"
    is_text_only = target.provider.name == "local" or _DROPS_IMAGES.search(request.model) is not None
    if not is_text_only:
        request = replace(request, messages=[_with_common_types(message, name) for message in request.messages])
    roles = {message.role for message in request.messages if message.images}
    if role == "judge":
        keep = partial(_is_worth_keeping, keep)
    if target.provider.name == "ollama":
        checked = partial(_at_an_ollama_that_sees, target.provider)
        target = target._replace(provider=target.provider._replace(address=checked, may_sign_in=True))
    send = partial(ask, target, role=role, keep=keep, real_names=real_names)
    try:
        if is_text_only:
            if roles != {"tool"}:
                raise _takes_only_text(name, role)
            _warn_of_text_only(name)
            return await send(_text_only(request))
        if roles == {"tool"}:
            return await _ask_with_tools_images(send, request, name)
        call = await send(request)
    except ProviderError as error:
        if not _refuses_images(error):
            raise
        clear_error(error)
        raise _takes_only_text(name, role, f" {error}".removesuffix(" The request has to change.")) from None
    except UsageError as error:
        raise record_error(error) from None
    if role == "judge" and CANNOT_SEE in call.reply.text:
        raise record_error(
            JudgeError(
                f"The judge {name} says that it cannot see the images, so it or a server on the way dropped them. "
                "Name a judge that takes images, with model= or --llm-judge."
            )
        )
    return call


async def _ask_with_tools_images(send: Callable[[Request], Awaitable[Call]], request: Request, name: str) -> Call:
    text_only = replace(_text_only(request, LEFT_OUT), as_released=None)
    try:
        # A refusal is never recorded, so a replay has to look for the request that followed it.
        call = await send(replace(request, as_released=lambda _: text_only))
    except ProviderError as error:
        if not _refuses_images(error):
            raise
        clear_error(error)
        call = await send(text_only)
    if not any(message.images for message in call.messages):
        _warn_of_text_only(name)
        # A trace would take a result with the note for a second result.
        call.messages = list(map(without_note, call.messages))
    return call


def _text_only(request: Request, note: str = "") -> Request:
    def as_text(message: Message) -> Message:
        bare = without_images(message)
        return replace(bare, text=bare.text + note)

    return replace(request, messages=[as_text(each) if each.images else each for each in request.messages])


def _with_common_types(message: Message, name: str) -> Message:
    """A tool may draw an SVG, say, for which a provider would refuse the whole request."""
    odd = [image for image in message.images if image._base64 and image.mime_type not in COMMON_TYPES]
    if not odd or message.role != "tool":
        return message
    warn(
        f"A tool returned an image of the type {odd[0].mime_type or 'unknown'}, which {name} was not shown. Models "
        "take PNG, JPEG, GIF and WebP."
    )
    return replace(without_images(message), images=[image for image in message.images if image not in odd])


def _refuses_images(error: ProviderError) -> bool:
    return error.status is not None and not error._scripted and _TAKES_NO_IMAGES.search(str(error)) is not None


def _is_worth_keeping(keep: Callable[[Reply], bool] | None, reply: Reply) -> bool:
    return CANNOT_SEE not in reply.message.text and (keep is None or keep(reply))


def _warn_of_text_only(name: str) -> None:
    warn(
        f"{name} takes only text, so it was not shown the images that a tool returned. To test what a model makes of "
        "them, use one that takes images."
    )


def _takes_only_text(name: str, role: Role, evidence: str = "") -> NotMeasuredError:
    if role == "judge":
        return record_error(
            JudgeError(
                f"The judge {name} takes only text, and what it is to judge has an image. Name a judge that takes "
                f"images, with model= or --llm-judge, or pass only the text, such as `final_text`.{evidence}"
            )
        )
    return record_error(
        UsageError(f"{name} takes only text, and a message has an image. Use a model that takes images.{evidence}")
    )


def _at_an_ollama_that_sees(ollama: Provider, access: Access, body: JsonObject) -> Post:
    """Older releases of Ollama answer as if there were no image. This runs only when a call goes live."""
    import httpx2

    from trialrun._intercept.bypass import bypassing

    post = ollama.address(access, body)
    if not _has_images(body):
        return post
    url = f"{post.url.removesuffix('/v1/chat/completions')}/api/show"
    try:
        with bypassing():
            shown = httpx2.post(url, json={"model": body["model"]}, headers=post.headers, timeout=_OLLAMA_SECONDS)
        capabilities = as_object(shown.json()).get("capabilities")
    except (httpx2.HTTPError, ValueError):
        # The call itself will say what is wrong with the server.
        return post
    if isinstance(capabilities, list) and "vision" not in capabilities:
        raise ProviderError("Ollama says that the model does not support images.", status=400)
    return post


def _has_images(body: JsonObject) -> bool:
    parts = (part for each in body["messages"] if isinstance(each.get("content"), list) for part in each["content"])
    return any(part.get("type") == "image_url" for part in parts)
