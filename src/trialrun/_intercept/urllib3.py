"""The front door for urllib3, and so for requests and boto3.

Every request passes `HTTPConnectionPool.urlopen`, which also follows redirects and retries. For a request that the
pipeline takes, this file does those two, so that each try is seen, and a scripted or replayed fault is retried too.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from trialrun._intercept.bodies import LivePieces, Pieces, is_sent_at_once
from trialrun._intercept.bypass import bypassing, explained, is_taken
from trialrun._intercept.door import Changes, Intercepted
from trialrun._intercept.urllib3_responses import LiveBody, as_urllib3s, decoded_headers, recorded_error, response_for
from trialrun._pipeline.wire import WireResponse
from trialrun._runtime.awaiting import run_blocking
from trialrun._runtime.context import current_context

if TYPE_CHECKING:
    from trialrun._pipeline.attempt import Attempt

# These answer below this door, in the place of a connection.
_STUB_LIBRARIES = ("vcr", "httpretty", "mocket")
_ONE_TRY = {"retries": False, "redirect": False, "preload_content": False, "release_conn": False}
_USUAL_PORTS = {"http": 80, "https": 443}


def patch(module: Any, install_the_rest: Callable[[], None]) -> None:
    urlopen = module.HTTPConnectionPool.urlopen
    names = list(inspect.signature(urlopen).parameters)[3:]

    @functools.wraps(urlopen)
    def through_the_door(pool: Any, method: str, url: str, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if is_taken():
            return urlopen(pool, method, url, *args, **kwargs)
        options = dict(zip(names, args, strict=False)) | kwargs
        upstream, context = _Upstream(module, urlopen, pool, method, url, options), current_context()
        route = run_blocking(upstream.route_unless_own(context))
        if route is not None and context.is_listening:
            return upstream.retrying(lambda: run_blocking(upstream.through_the_pipeline(route, context)))
        with upstream.passing(route, context, install_the_rest):
            refusal = run_blocking(upstream.refusal_unless_own())
            return upstream.pass_on() if refusal is None else refusal

    module.HTTPConnectionPool.urlopen = through_the_door


class _Upstream(Intercepted):
    """One call of `urlopen`. `module` is `urllib3.connectionpool`."""

    _library = "urllib3"
    _may_be_charged_by_hand = True

    def __init__(
        self, module: Any, urlopen: Callable[..., Any], pool: Any, method: str, target: str, options: dict[str, Any]
    ) -> None:
        self._module, self._urlopen, self._pool = module, urlopen, pool
        # As the caller gave them, for another try, and as they are to be sent.
        self._given = (method, target, options)
        self._target, self._options = target, dict(options)
        # A proxy's pool is given the whole address.
        self._origin = _origin_of(pool) if target.startswith("/") else ""
        self._method, self._url = method.upper(), self._origin + target
        self._path = unquote(urlsplit(self._url).path)
        self._headers = _readable(pool.headers if options.get("headers") is None else options["headers"])
        self._response: Any = None
        self._declared_size = 0

    def pass_on(self) -> Any:
        return self._urlopen(self._pool, self._given[0], self._target, **self._options)

    def retrying(self, one_try: Callable[[], Any]) -> Any:
        """What `urlopen` does around each try, by the caller's own `Retry`."""
        module, pool, (method, target, options) = self._module, self._pool, self._given
        follows, retries = options.get("redirect", True), options.get("retries")
        if not isinstance(retries, module.Retry):
            retries = module.Retry.from_int(retries, redirect=follows, default=pool.retries)
        try:
            response = one_try()
            response.retries = retries
            if options.get("preload_content", True):
                response.preload()
        except (module.TimeoutError, module.ProtocolError, module.SSLError, module.ProxyError) as error:
            retries = retries.increment(method, target, error=error, _pool=pool, _stacktrace=error.__traceback__)
            retries.sleep()
            return pool.urlopen(method, target, **options | {"retries": retries})
        location = follows and response.get_redirect_location()
        if not (location or retries.is_retry(method, response.status, "retry-after" in response.headers)):
            return response
        try:
            retries = retries.increment(method, target, response=response, _pool=pool)
        except module.MaxRetryError:
            if retries.raise_on_redirect if location else retries.raise_on_status:
                raise
            return response
        (retries.sleep_for_retry if location else retries.sleep)(response)
        if location and response.status == 303:
            headers = {name: value for name, value in self._headers.items() if not name.lower().startswith("content-")}
            method, options = "GET", options | {"body": None, "chunked": False, "headers": headers}
        if location and not pool.is_same_host(location):
            headers = _readable(pool.headers if options.get("headers") is None else options["headers"])
            unsafe = retries.remove_headers_on_redirect
            options = options | {
                "headers": {name: each for name, each in headers.items() if name.lower() not in unsafe}
            }
        return pool.urlopen(method, location or target, **options | {"retries": retries})

    async def send(self) -> WireResponse:
        # botocore checks the length itself, by a header that the decoded body no longer has.
        options = self._options | _ONE_TRY | {"enforce_content_length": True}
        with bypassing(), explained() as traffic:
            live = as_urllib3s(self._urlopen(self._pool, self._given[0], self._target, **options))
        if self._turned_out_to_need_a_key(live.status):
            await LiveBody(live).close()
            status, headers, chunks = self._unauthorised()
            self._response = self._whole(status, headers, [])
            return WireResponse(status, headers, Pieces(chunks))
        self._response, declared = live, live.headers.get("content-length", "")
        self._declared_size = int(declared) if declared.isdecimal() and self._method != "HEAD" else 0
        is_stubbed = not traffic.was_written and any(name in sys.modules for name in _STUB_LIBRARIES)
        headers = {name.lower(): value for name, value in decoded_headers(live).itermerged()}
        return WireResponse(live.status, headers, LiveBody(live), self._declared_size, not is_stubbed, is_stubbed)

    async def _read(self) -> bytes:
        body = self._options.get("body")
        if body is not None and not isinstance(body, bytes | str):
            # A file or a generator can be read only once.
            body = _joined(body)
            for options in (self._options, self._given[2]):
                options.update(body=body, body_pos=None)
        return body.encode("utf-8", "replace") if isinstance(body, str) else body or b""

    def _replace_content(self) -> None:
        self._options |= {"body": self._content, "chunked": False}
        self._change(self._url, {"content-length": str(len(self._content)), "transfer-encoding": None})

    def _change(self, url: str, headers: Changes) -> None:
        super()._change(url, headers)
        self._target, self._options["headers"] = url.removeprefix(self._origin), self._headers

    def _whole(self, status: int, headers: Mapping[str, str], chunks: list[bytes]) -> Any:
        return response_for(Pieces(chunks), status, headers, self._given[1])

    async def _arriving(self, attempt: Attempt) -> Any:
        live, pieces = self._response, LivePieces(attempt, self._raising_for_the_sdk)
        if is_sent_at_once(attempt, self._declared_size):
            await pieces.read_ahead()
        return response_for(pieces, live.status, decoded_headers(live), self._given[1], live)

    def _failing(self, name: str, said: str) -> Any:
        error, came_in_the_body = recorded_error(self._pool, self._given[1], name, said)
        if not came_in_the_body:
            raise error
        # requests turns it into another exception there.
        return response_for(Pieces(error=error), 200, {}, self._given[1])


def _origin_of(pool: Any) -> str:
    host = f"[{pool.host}]" if ":" in pool.host else pool.host
    return f"{pool.scheme}://{host}{'' if pool.port in (None, _USUAL_PORTS.get(pool.scheme)) else f':{pool.port}'}"


def _readable(headers: Any) -> Any:
    """botocore's values are bytes."""
    readable = sys.modules["urllib3._collections"].HTTPHeaderDict()
    for pair in headers.items():
        readable.add(*(each.decode("latin-1") if isinstance(each, bytes) else str(each) for each in pair))
    return readable


def _joined(body: Any) -> bytes:
    try:
        return bytes(memoryview(body))
    except TypeError:
        pieces = iter(lambda: body.read(2**16) or None, None) if hasattr(body, "read") else body
        return b"".join(piece.encode() if isinstance(piece, str) else piece for piece in pieces)
