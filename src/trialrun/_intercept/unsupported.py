"""Noticing model calls on HTTP libraries that the tap cannot intercept: boto3, requests, aiohttp and urllib.

Left alone, such a call would go live under replay or a mock, and be missing from the trace and the cost.
"""

from __future__ import annotations

import functools
import json
from typing import Any
from urllib.parse import urlsplit

from trialrun._blocks.mock import current_mock
from trialrun._cassettes.recorder import current_recorder
from trialrun._core.errors import UsageError
from trialrun._intercept.httpx import is_past_the_tap
from trialrun._pipeline.budget import budgets_in_force
from trialrun._pipeline.observe import is_listening
from trialrun._protocols.routes import might_be_model_call, recognise
from trialrun._runtime.config import settings
from trialrun._runtime.journal import current_journal, record_error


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
    if not is_listening() or is_past_the_tap():
        return
    address = urlsplit(url)
    route = recognise(url, _as_bytes(body)) if might_be_model_call(method.upper(), address.path) else None
    if route is None and not any(pattern.search(url) for pattern in settings().record_urls):
        return
    what = f"A call to {route.model if route else address.path} went through {library}, which trialrun cannot intercept"
    remedy = "Use a client built on httpx or httpx2, such as the provider's official SDK"
    if route is not None and (mock := current_mock.get()) is not None:
        raise mock._break(UsageError(f"{what}, so mock_llm cannot answer it. {remedy}."))
    if route is not None and (settings().ledger is not None or budgets_in_force()) and not _is_charged_by_hand():
        raise record_error(
            UsageError(f"{what}, so a budget cannot limit it. {remedy}, or call Budget.check() before it.")
        )
    if settings().mode == "replay" and current_recorder.get() is not None:
        raise record_error(
            UsageError(f"{what}, and replay mode makes no live calls. {remedy}, or pass --llm-mode=live.")
        )
    if (journal := current_journal.get()) is not None:
        journal.warn(f"{what}. It is not recorded, traced or costed, and replay mode will refuse it. {remedy}.")


def _is_charged_by_hand() -> bool:
    return settings().ledger is None and all(budget._checked_by_hand for budget in budgets_in_force())


def _as_bytes(body: object) -> bytes:
    if isinstance(body, dict):
        body = json.dumps(body, default=str)
    if isinstance(body, str):
        return body.encode("utf-8", "replace")
    return bytes(body) if isinstance(body, bytes | bytearray) else b""
