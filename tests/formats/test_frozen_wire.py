"""Streams, placeholders and a server's questions in format 2. On a failure, fix the code, never the sample."""

from support.frozen import lay_out


def test_they_replay_with_no_change(project):
    lay_out(project, "cassette-2-wire")
    project.ini(llm_ignore=r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", llm_redact=r"\b77\d\d\b")
    frozen = project.snapshot()
    project.replay("--llm-strict", "--llm-prune").assert_outcomes(passed=8)
    assert project.snapshot() == frozen
