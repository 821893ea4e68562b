"""Stored data keeps opening. A failure here is a break for users: fix the code, never the samples."""

import json
import shutil
from pathlib import Path

import pytest

from trialrun._protocols.routes import recognise
from trialrun._tap.cassettes.keys import canonical_request, request_key
from trialrun._tap.cassettes.numbering import Numbering

HERE = Path(__file__).parent
USER = [{"role": "user", "content": "café 00000000-0000-0000-0000-000000000001"}]


def lay_out_sample(project):
    shutil.copytree(HERE / "cassette-1", project.path, dirs_exist_ok=True)
    (project.path / "recorded.py").rename(project.path / "test_recorded.py")
    project.ini(llm_ignore=r"day-\d+", llm_redact=r"\w+@shop\.test", llm_record_urls="/search")


def test_cassettes_of_format_1_still_match(project, forget_keys):
    forget_keys()
    lay_out_sample(project)
    frozen = project.snapshot()
    project.replay().assert_outcomes(passed=6)
    project.run().assert_outcomes(passed=6)
    assert project.snapshot() == frozen


def test_a_golden_file_of_format_1_still_holds(project):
    lay_out_sample(project)
    golden = project.path / ".trialrun/golden/test_recorded.json"
    frozen = golden.read_bytes()
    assert "Since the baseline: 0 of 6 tests changed\n" in project.replay().text
    project.replay("--bless")
    assert golden.read_bytes() == frozen


def test_the_trace_keeps_every_key_of_format_1(project):
    lay_out_sample(project)
    project.replay("--llm-trace=trace.jsonl")
    frozen, now = (
        list(map(json.loads, path.read_text(encoding="utf-8").splitlines()))
        for path in (HERE / "trace-1.jsonl", project.path / "trace.jsonl")
    )
    assert paths_in(frozen) <= paths_in(now)


def paths_in(value, prefix=""):
    if isinstance(value, list):
        return {path for item in value for path in paths_in(item, f"{prefix}[]")}
    if isinstance(value, dict):
        return {
            path for name, item in value.items() for path in {f"{prefix}.{name}"} | paths_in(item, f"{prefix}.{name}")
        }
    return set()


def test_the_run_record_keeps_every_key_of_format_1(project):
    lay_out_sample(project)
    project.replay()
    frozen = json.loads((HERE / "run-record-1.json").read_text(encoding="utf-8"))
    assert paths_in(frozen) <= paths_in(project.record)


@pytest.mark.parametrize(
    ("path", "body", "key"),
    [
        ("/v1/chat/completions", {"model": "m", "messages": USER, "temperature": 1.0}, "7b3d81edc87948772300534a"),
        ("/v1/responses", {"model": "m", "input": USER}, "a5d48213823240e97cb63699"),
        ("/v1/messages", {"model": "m", "messages": USER, "max_tokens": 5}, "52f99e3c049c64b491fd1e59"),
        (
            "/v1beta/models/m:streamGenerateContent?alt=sse",
            {"contents": [{"parts": [{"text": "hi"}]}]},
            "c7d742192dbc4858201000ca",
        ),
        ("/api/chat", {"model": "m", "messages": USER, "stream": False}, "cc9da2de6149fb4a193cf3d5"),
        ("/v1/embeddings", {"model": "m", "input": "hi"}, "8a90e3a5c1a0a7fc30de0296"),
    ],
)
def test_request_keys_are_pinned(path, body, key):
    route = recognise(f"http://127.0.0.1{path}", json.dumps(body).encode())
    assert request_key(route.codec.name, canonical_request(route, Numbering({}))) == key
