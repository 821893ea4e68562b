"""What users keep of their traces. On a failure, fix the code, never the samples."""

import json
import shutil

from support.frozen import SAMPLES

from trialrun import ToolCall, load_traces


def test_a_captured_test_still_runs_its_cases(project, provider):
    shutil.copy(SAMPLES / "captured-1/cases.jsonl", project.path)
    shutil.copy(SAMPLES / "captured-1/test_day.py.txt", project.path / "test_day.py")
    refund = ToolCall("refund", {"order": 7, "reason": "A dent."})
    provider.script(refund, "Refunded.", "Goodbye.", "Six o'clock.", "PASS")
    project.run("--llm-judge=openai:gpt-5").assert_outcomes(passed=2)
    assert [seen.last_text for seen in provider.seen[:4]] == ["Refund order 7", "ok", "Thanks", "When do you close?"]
    assert "At six." in json.dumps(provider.seen[4].body)


def test_a_trace_with_images_still_loads():
    agent, picture = load_traces(SAMPLES / "trace-1-images.jsonl")
    assert (agent.tool_names, agent.final_text) == (["chart", "nothing"], "Sales are up.")
    images = [*agent.tool_calls[0].images, *picture.messages[0].images]
    assert list(map(str, images)) == ["image/png, 16 bytes, sha256 02a3e298f153"] * 2
