"""An OpenTelemetry collector on loopback, which decodes OTLP's real protobuf."""

import base64
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


@dataclass
class Span:
    name: str
    id: bytes
    parent_id: bytes
    trace_id: bytes
    start: int
    end: int
    # The status's message, if the status is an error.
    error: str | None
    attributes: dict
    events: list
    links: list
    resource: dict

    def __getitem__(self, name):
        return self.attributes[name]

    def json(self, name):
        return json.loads(self.attributes[name])


class Collector:
    """Set `status` to have it refuse what it gets, or clear `answering` to have it hang."""

    def __init__(self):
        self.bodies, self.headers = [], []
        self.status = 200
        self.answer = "application/x-protobuf", b""
        self.answering = threading.Event()
        self.answering.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.collector = self
        self._server.handle_error = lambda *_: None
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url, "OTEL_SDK_DISABLED": "false"}
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def spans(self):
        groups = [group for body in self.bodies for group in ExportTraceServiceRequest.FromString(body).resource_spans]
        found = [_span(span, group) for group in groups for scope in group.scope_spans for span in scope.spans]
        return sorted(found, key=lambda span: span.start)

    def named(self, start):
        return [span for span in self.spans if span.name.startswith(start)]

    def path_to(self, span):
        """The names from its trace's root down to it. A parent that never came is a KeyError."""
        by_id, names = {each.id: each for each in self.spans}, [span.name]
        while span.parent_id:
            span = by_id[span.parent_id]
            names.insert(0, span.name)
        return names

    def save(self, path):
        """As OTLP JSON lines, which have ids in hex where protobuf's own JSON has base64."""

        def with_hex_ids(item):
            ids = {name for name in item if name in ("traceId", "spanId", "parentSpanId")}
            return item | {name: base64.b64decode(item[name]).hex() for name in ids}

        requests = (MessageToDict(ExportTraceServiceRequest.FromString(body)) for body in self.bodies)
        lines = (json.dumps(json.loads(json.dumps(each), object_hook=with_hex_ids)) + "\n" for each in requests)
        path.write_text("".join(lines), encoding="utf-8")
        return path


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        collector, body = self.server.collector, self.rfile.read(int(self.headers["content-length"]))
        collector.answering.wait()
        collector.headers.append(self.headers)
        collector.bodies.append(body)
        self.send_response(collector.status)
        kind, answer = collector.answer
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


def _span(span, group):
    return Span(
        span.name,
        span.span_id,
        span.parent_span_id,
        span.trace_id,
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        span.status.message if span.status.code == span.status.STATUS_CODE_ERROR else None,
        _attributes(span),
        [{"event": event.name} | _attributes(event) for event in span.events],
        [link.span_id for link in span.links],
        _attributes(group.resource),
    )


def _attributes(holder):
    return {pair.key: _value(pair.value) for pair in holder.attributes}


def _value(value):
    held = getattr(value, value.WhichOneof("value"))
    return list(map(_value, held.values)) if value.HasField("array_value") else held
