"""The standard OTEL_* variables, as far as the SDK does not read them itself."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any
from urllib.parse import unquote

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.export import SpanExporter

from trialrun._core.errors import UsageError
from trialrun._core.redaction import note_secrets, redact_json
from trialrun._runtime.credentials import note_environment

_EXPORTER_OF_PROTOCOL = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc", "http/json": "otlp_json_http"}
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")


def setting(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def number(name: str, default: int) -> int:
    if not (text := setting(name)):
        return default
    if not (text.isdecimal() and int(text)):
        raise UsageError(f"{name} takes a whole number above 0, but is {text!r}.")
    return int(text)


def switched_off_by() -> str | None:
    if setting("OTEL_SDK_DISABLED").lower() == "true":
        return "OTEL_SDK_DISABLED"
    return "OTEL_TRACES_EXPORTER" if setting("OTEL_TRACES_EXPORTER").lower() == "none" else None


def exporter_names() -> list[str]:
    """The SDK reads these only as it sets the global provider, and would default to gRPC, which the extra lacks."""
    names = [name.strip().lower() for name in setting("OTEL_TRACES_EXPORTER").split(",") if name.strip()] or ["otlp"]
    protocol = setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL") or "http/protobuf"
    if (otlp := _EXPORTER_OF_PROTOCOL.get(protocol.lower())) is None and "otlp" in names:
        raise UsageError(f"The OTLP protocol is {protocol!r}, but must be one of {', '.join(_EXPORTER_OF_PROTOCOL)}.")
    return list(dict.fromkeys(otlp if otlp and name == "otlp" else name for name in names))


def load_exporter(name: str, on_response: Callable[..., None]) -> SpanExporter:
    """`on_response` is a hook of `requests`. Only the default exporter lets its responses be seen."""
    installed = entry_points(group="opentelemetry_traces_exporter")
    if name.endswith("_http") and not (setting(*_ENDPOINTS) or "http://").lower().startswith(("http://", "https://")):
        raise UsageError(f"{next(filter(setting, _ENDPOINTS))} must start with http:// or https://.")
    if name in installed.names:
        options = {"session": _unpatched_session(on_response)} if name == "otlp_proto_http" else {}
        exporter: SpanExporter = installed[name].load()(**options)
        return exporter
    for protocol, known in _EXPORTER_OF_PROTOCOL.items():
        if name == known:
            package = f"opentelemetry-exporter-{name.replace('_', '-')}"
            raise UsageError(f"The exporter for OTLP over {protocol} is not installed. Run: pip install {package}")
    choices = ", ".join(sorted({"otlp", "none", *installed.names}))
    raise UsageError(f"OTEL_TRACES_EXPORTER names {name!r}, which is not installed. The choices are {choices}.")


def _unpatched_session(on_response: Callable[..., None]) -> Any:
    """A mock of `requests`, which may count the requests made, can be in place as a batch leaves."""
    if any(name.startswith("OTEL_PYTHON_EXPORTER_OTLP_HTTP") and name.endswith("_PROVIDER") for name in os.environ):
        # That provider supplies the session.
        return None
    session = import_module("requests").Session()
    session.hooks["response"].append(on_response)
    for holder, name in [
        (session, "send"),
        (session, "get_adapter"),
        *((a, "send") for a in session.adapters.values()),
    ]:
        setattr(holder, name, getattr(holder, name))
    return session


def place_of(exporter: str) -> str:
    """Without the user, path and query of its address, which may hold a key."""
    if not exporter.startswith("otlp"):
        return f"The {exporter} exporter"
    address = setting(*_ENDPOINTS)
    host = re.split("[/?#]", address.split("//", 1)[-1])[0].rpartition("@")[2]
    return f"The collector at {host or ('localhost:4317' if exporter.endswith('grpc') else 'localhost:4318')}"


def note_headers() -> None:
    """They hold the collector's key, which its refusal or a test's output may repeat."""
    note_environment(if_changed=True)
    for name in ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS"):
        for header, _, value in (pair.partition("=") for pair in setting(name).split(",")):
            if re.search("(?i)auth|key|token|secret|team", header):
                note_secrets(unquote(value).split()[-1:])


def resource(service: str | None) -> Resource:
    found = dict(Resource.create().attributes)
    if service and str(found.get("service.name")).startswith("unknown_service"):
        found["service.name"] = service
    return Resource(redact_json(found, numbers=False))
