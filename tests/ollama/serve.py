"""Serve SmolLM2-1.7B through a real Ollama, as the model `smollm2`, until interrupted.

Needs Ollama and trialrun's [local] extra. The URL is printed on stdout once the model exists.
"""

from __future__ import annotations

import argparse
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trialrun._core.errors import UsageError
from trialrun._models.local.locate import locate
from trialrun._models.local.prompted_tools import INSTRUCTIONS

REPOSITORY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
MODEL = "smollm2"
HOST = "127.0.0.1"
START_SECONDS = 60

# Ollama reports the tools capability when a template mentions .Tools, and takes the text that follows
# `if .ToolCalls` as the mark of a call. The tools are left out after a result, or the model repeats its call.
# They come before the system prompt, so that Ollama's cache of them outlasts an edit to it.
TEMPLATE = """\
{{- $answering := false }}{{ range .Messages }}{{ $answering = eq .Role "tool" }}{{ end -}}
<|im_start|>system
{{ if and .Tools (not $answering) }}INSTRUCTIONS{{ if .System }}

{{ .System }}{{ end }}{{ else if .System }}{{ .System }}{{ else }}You are a helpful assistant.{{ end }}<|im_end|>
{{ range .Messages }}
{{- if eq .Role "user" }}<|im_start|>user
{{ .Content }}<|im_end|>
{{ else if eq .Role "tool" }}<|im_start|>user
The tool returned: {{ .Content }}
Use that to answer my question in plain words.<|im_end|>
{{ else if eq .Role "assistant" }}<|im_start|>assistant
{{ .Content }}{{ if .ToolCalls }}<tool_call>[{{ range $i, $call := .ToolCalls }}{{ if $i }}, {{ end -}}
{"name": "{{ $call.Function.Name }}", "arguments": {{ $call.Function.Arguments }}}
{{- end }}]</tool_call>{{ end }}<|im_end|>
{{ end }}
{{- end }}<|im_start|>assistant
""".replace("INSTRUCTIONS", INSTRUCTIONS.replace("{tools}", "{{ .Tools }}"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ollama", default="ollama", metavar="PATH", help="the Ollama program (default: from PATH)")
    parser.add_argument("--port", type=int, default=0, metavar="N", help="the port to listen on (default: a free one)")
    parser.add_argument("--threads", type=int, default=0, metavar="N", help="on a busy machine, 1 is often fastest")
    options = parser.parse_args()
    ollama = shutil.which(options.ollama) or sys.exit(f"{options.ollama} was not found. Pass --ollama PATH.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        gguf = locate(REPOSITORY)
    except UsageError as error:
        sys.exit(str(error))
    port = free_port(options.port)
    with tempfile.TemporaryDirectory(prefix="trialrun-ollama-") as folder:
        serve(ollama, gguf, port, Path(folder), options.threads)


def free_port(wanted: int) -> int:
    """Refuses a port in use, because the model would be created in whichever Ollama is listening there."""
    try:
        with socket.create_server((HOST, wanted)) as listener:
            return int(listener.getsockname()[1])
    except (OSError, OverflowError) as error:
        sys.exit(f"Port {wanted} cannot be used: {error}. Choose another with --port.")


def serve(ollama: str, gguf: Path, port: int, folder: Path, threads: int) -> None:
    environment = os.environ | {
        # Ollama writes a key pair into the home folder.
        "HOME": str(folder),
        "OLLAMA_HOST": f"{HOST}:{port}",
        "OLLAMA_MODELS": str(folder / "models"),
        "OLLAMA_NO_CLOUD": "1",
    }
    log = folder / "ollama.log"
    with running(ollama, environment, log) as server:
        if started(server, port):
            create_model(ollama, environment, gguf, folder, threads)
            print(f"http://{HOST}:{port}", flush=True)
            server.wait()
    sys.exit(f"Ollama stopped:\n{log.read_text(encoding='utf-8', errors='replace')[-2000:]}")


@contextmanager
def running(ollama: str, environment: dict[str, str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    with (
        log.open("wb") as output,
        subprocess.Popen([ollama, "serve"], env=environment, stdout=output, stderr=output) as server,
    ):
        try:
            yield server
        finally:
            server.terminate()
            server.wait()


def started(server: subprocess.Popen[bytes], port: int) -> bool:
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
            return True
        time.sleep(0.1)
    return False


def create_model(ollama: str, environment: dict[str, str], gguf: Path, folder: Path, threads: int) -> None:
    modelfile = folder / "Modelfile"
    parameters = "PARAMETER stop <|im_end|>\n" + (f"PARAMETER num_thread {threads}\n" if threads else "")
    modelfile.write_text(f'FROM "{gguf}"\nTEMPLATE """{TEMPLATE}"""\n{parameters}', encoding="utf-8")
    command = [ollama, "create", MODEL, "--file", str(modelfile)]
    created = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", check=False)
    if created.returncode:
        sys.exit(f"Ollama could not create {MODEL}:\n{created.stderr[-2000:]}")


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
