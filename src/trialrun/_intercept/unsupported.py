"""Noticing model calls on HTTP libraries that trialrun cannot intercept: boto3, requests, aiohttp and urllib.

Left alone, such a call would go live under replay or a mock, and be missing from the trace and the cost.
"""

from __future__ import annotations

import functools
import json
from typing import Any
from urllib.parse import urlsplit

from trialrun._core.errors import UsageError
from trialrun._intercept.bypass import is_bypassed
from trialrun._protocols.routes import might_be_model_call, recognise
from trialrun._runtime.context import Context, current_context
from trialrun._runtime.reporting import record_error


def watch_urllib3(module: Any) -> None:
    urlopen = module.HTTPConnectionPool.urlopen

    @functools.wraps(urlopen)
    def watched(pool: Any, method: str, url: str, body: object = None, *args: Any, **kwargs: Any) -> Any:
        address = url if "://" in url else f"{pool.scheme}://{pool.host}:{pool.port}{url}"
        _notice("urllib3 (boto3 or requests)", method, address, body)
        return urlopen(pool, method, url, body, *args, **kwargs)

    module.HTTPConnectionPool.urlopen = watched


def watch_urllib(module: Any) -> None:
    do_open = module.AbstractHTTPHandler.do_open

    @functools.wraps(do_open)
    def watched(handler: Any, connection: Any, request: Any, **kwargs: Any) -> Any:
        _notice("urllib", request.get_method(), request.full_url, request.data)
        return do_open(handler, connection, request, **kwargs)

    module.AbstractHTTPHandler.do_open = watched


def watch_aiohttp(module: Any) -> None:
    request = module.ClientSession._request

    @functools.wraps(request)
    async def watched(session: Any, method: str, str_or_url: object, **kwargs: Any) -> Any:
        _notice("aiohttp", method, str(str_or_url), kwargs.get("json") or kwargs.get("data"))
        return await request(session, method, str_or_url, **kwargs)

    module.ClientSession._request = watched


def _notice(library: str, method: str, url: str, body: object) -> None:
    context = current_context()
    if not context.is_listening or is_bypassed():
        return
    address = urlsplit(url)
    route = recognise(url, _as_bytes(body)) if might_be_model_call(method.upper(), address.path) else None
    if route is None and not any(pattern.search(url) for pattern in context.config.record_urls):
        return
    what = f"A call to {route.model if route else address.path} went through {library}, which trialrun cannot intercept"
    remedy = "Use a client built on httpx or httpx2, such as the provider's official SDK"
    if route is not None and context.mock is not None:
        error = UsageError(f"{what}, so mock_llm cannot answer it. {remedy}.")
        context.mock.note_misuse(error)
        raise record_error(error)
    if route is not None and _would_escape_a_budget(context):
        raise record_error(
            UsageError(f"{what}, so a budget cannot limit it. {remedy}, or call Budget.check() before it.")
        )
    if context.config.mode == "replay" and context.recorder is not None:
        raise record_error(
            UsageError(f"{what}, and replay mode makes no live calls. {remedy}, or pass --llm-mode=live.")
        )
    if context.journal is not None:
        context.journal.warn(f"{what}. It is not recorded, traced or costed, and replay mode will refuse it. {remedy}.")


def _would_escape_a_budget(context: Context) -> bool:
    return context.run_budget is not None or not all(budget._checked_by_hand for budget in context.budgets)


def _as_bytes(body: object) -> bytes:
    if isinstance(body, dict):
        body = json.dumps(body, default=str)
    if isinstance(body, str):
        return body.encode("utf-8", "replace")
    return bytes(body) if isinstance(body, bytes | bytearray) else b""
