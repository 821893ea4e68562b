"""The gateway's figures in docs/reference/performance.md. It needs Linux.

The provider and the child each have a process of their own, so this one's CPU time is the gateway's.
A missed target is only printed. A wrong reply, or a wrong number of calls, ends the benchmark.
"""

import argparse
import http.client
import json
import os
import re
import runpy
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from urllib.parse import urlsplit

import loopback_provider

ROOT = Path(__file__).resolve().parents[1]
SYSTEM = "You answer for a kitchen shop. Be kind, brief and exact. Never promise a refund.\n" * 13
STREAMS = 64
START = """
import cProfile, sys
with cProfile.Profile() as profile:
    import pytest
    status = pytest.main(["-q", "-ptrialrun"])
loaded = [name for name in sys.modules if "gateway" in name or name.startswith(("uvicorn", "aiohttp", "botocore"))]
print(sum(entry.callcount for entry in profile.getstats()), "function calls", *loaded)
sys.exit(status)
"""
TESTS = {
    "A test that is not an llm test": "def test_it(): pass",
    "One replayed test": "def test_it(llm): llm.complete('hi')",
}
_released = threading.Event()


class _Handler(loopback_provider._Handler):
    """A stream stops after its first event, until a GET releases them all."""

    def do_GET(self) -> None:
        _released.set()
        self._send(200, {})

    def do_POST(self) -> None:
        if "x-stream" not in self.headers:
            super().do_POST()
            return
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("connection", "close")
        self.end_headers()
        for number in range(101):
            choice = {"index": 0, "delta": {"content": "word "}, "finish_reason": "stop" if number == 100 else None}
            self.wfile.write(f"data: {json.dumps({'model': 'gpt-5-mini', 'choices': [choice]})}\n\n".encode())
            self.wfile.flush()
            _released.wait(60)
        self.wfile.write(b"data: [DONE]\n\n")


def start_provider() -> str:
    provider = loopback_provider.Provider()
    provider.RequestHandlerClass = _Handler
    return provider.url


def ask(connection: http.client.HTTPConnection, base_url: str, question: str, *, stream: bool = False) -> None:
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    body = json.dumps({"model": "gpt-5-mini", "messages": messages, "stream": stream}).encode()
    connection.request("POST", f"{urlsplit(base_url).path}/chat/completions", body, {"x-stream": "1"} if stream else {})


def connect(base_url: str) -> http.client.HTTPConnection:
    return http.client.HTTPConnection(urlsplit(base_url).netloc, timeout=30)


def time_calls(base_url: str, questions: list[str]) -> list[float]:
    """In milliseconds."""
    connection, times = connect(base_url), []
    for question in questions:
        started = time.perf_counter()
        ask(connection, base_url, question)
        reply = connection.getresponse().read()
        times.append((time.perf_counter() - started) * 1000)
        assert f"About {question}".encode() in reply, reply
    return times


def hold_streams(base_url: str, provider_url: str) -> int:
    """How many came whole. None can end until the first event of every one has been read."""
    connections = [connect(base_url) for _ in range(STREAMS)]
    for number, connection in enumerate(connections):
        ask(connection, base_url, f"stream {number}", stream=True)
    responses = [connection.getresponse() for connection in connections]
    assert all(b"word" in response.readline() for response in responses)
    connect(provider_url).request("GET", "/")
    return sum(response.read().endswith(b"[DONE]\n\n") for response in responses)


def measure_calls(child: ProcessPoolExecutor, provider_url: str, folder: Path, calls: int) -> None:
    import trialrun
    from trialrun._runtime.context import reconfigured

    # A named cassette goes beside the file that opens it.
    (opener := folder / "opener.py").write_text(
        "import trialrun\ncassette = lambda name: trialrun.cassette(name)", "utf-8"
    )
    cassette = runpy.run_path(str(opener))["cassette"]

    questions = [f"order {number}" for number in range(calls)]
    direct = statistics.median(child.submit(time_calls, provider_url, questions).result())
    print(f"A call straight to the provider: {direct:.2f} ms")
    for title, mode, floor in (("Live", "live", direct), ("Recording", "auto", direct), ("Replayed", "replay", 0.0)):
        with reconfigured(chosen_mode=mode), cassette("calls"), trialrun.gateway() as g:
            first = child.submit(time_calls, g.env["OPENAI_BASE_URL"], ["first"]).result()[0]
            started = time.process_time()
            times = child.submit(time_calls, g.env["OPENAI_BASE_URL"], questions).result()
            cpu = (time.process_time() - started) * 1000 / calls
        added, slow = statistics.median(times) - floor, statistics.quantiles(times, n=20)[-1] - floor
        print(
            f"{title}: adds {added:.2f} ms (95th percentile {slow:.2f}, the first call {first:.0f}), "
            f"in {cpu:.2f} ms of CPU. Target: 5"
        )
    with reconfigured(chosen_mode="auto"), cassette("streams"), trialrun.gateway() as g:
        with trialrun.Budget(calls=STREAMS) as budget:
            started = time.perf_counter()
            whole = child.submit(hold_streams, g.env["OPENAI_BASE_URL"], provider_url).result()
        assert budget.used_calls == whole
        print(
            f"Streams of 101 events held at once: {whole}, in {time.perf_counter() - started:.2f} s. Target: {STREAMS}"
        )
    times = []
    for _ in range(50):
        started = time.perf_counter()
        with trialrun.mock_llm("About hi"), trialrun.gateway() as g:
            call = child.submit(time_calls, g.env["OPENAI_BASE_URL"], ["hi"]).result()[0]
        times.append((time.perf_counter() - started) * 1000 - call)
    print(f"Opening and closing a gateway: {statistics.median(times):.1f} ms")


def start_pytest(checkout: Path, folder: Path) -> tuple[int, list[str]]:
    """The function calls of one run, and what it loaded that only other processes and providers need."""
    variables = {name: os.environ[name] for name in ("PATH", "HOME", "OPENAI_BASE_URL", "OPENAI_API_KEY")}
    variables |= {"PYTHONPATH": str(checkout / "src"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(
        [sys.executable, "-P", "-c", START], cwd=folder, env=variables, capture_output=True, text=True
    )
    if done.returncode or not (counted := re.search(r"^(\d+) function calls(.*)", done.stdout, re.MULTILINE)):
        sys.exit(done.stdout + done.stderr)
    return int(counted[1]), counted[2].split()


def measure_start(folder: Path, against: Path | None) -> None:
    for number, (title, source) in enumerate(TESTS.items()):
        counts = []
        for side, checkout in enumerate(filter(None, [ROOT, against])):
            (project := folder / f"start-{number}-{side}").mkdir()
            (project / "pytest.ini").write_text("[pytest]\nllm_model = openai:gpt-5-mini\n", encoding="utf-8")
            (project / "test_it.py").write_text(source, encoding="utf-8")
            # The first run records, and compiles the bytecode.
            counts.append([start_pytest(checkout, project) for _ in range(2)][-1])
        (calls, loaded), *other = counts
        ratio = f", {calls / other[0][0]:.3f} times the other's. Target: 1" if other else ""
        print(f"{title}: loads {', '.join(loaded) or 'none of this'}, in {calls:,} function calls{ratio}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=500, help="for each mode")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="compare start-up with this checkout's")
    options = parser.parse_args()
    spawning = get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, spawning) as provider,
        ProcessPoolExecutor(1, spawning) as child,
    ):
        provider_url = provider.submit(start_provider).result()
        os.environ.update(OPENAI_BASE_URL=provider_url, OPENAI_API_KEY="none", no_proxy="*")
        measure_calls(child, provider_url, Path(folder), options.calls)
        measure_start(Path(folder), options.against and options.against.resolve())


if __name__ == "__main__":
    main()
