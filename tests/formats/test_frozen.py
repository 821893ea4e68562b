"""Stored data keeps opening. A failure here is a break for users: fix the code, never the samples."""

import json
from pathlib import Path

from support.command import trialrun
from support.frozen import lay_out, paths_in

HERE = Path(__file__).parent


def lay_out_sample(project):
    lay_out(project, "cassette-1")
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


def test_the_run_record_keeps_every_key_of_format_1(project):
    lay_out_sample(project)
    project.replay()
    frozen = json.loads((HERE / "run-record-1.json").read_text(encoding="utf-8"))
    assert paths_in(frozen) <= paths_in(project.record)


def test_commands_read_the_record_and_the_trace_of_format_1(project):
    record = HERE / "run-record-1.json"
    assert trialrun("report", record, "--markdown=a.md", "--csv=a.csv", "--html=a.html").exit_code == 0
    assert trialrun("compare", record, record).exit_code == 0
    assert trialrun("capture", HERE / "trace-1.jsonl", "--conversation=1", "--out=test_a.py").exit_code == 0
    assert "echo: topic" in (project.path / "test_a.py").read_text(encoding="utf-8")
