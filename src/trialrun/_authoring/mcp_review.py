"""What a run of the tasks says about a server's tools."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass

from trialrun._agents.toolbox import HELD_BACK
from trialrun._agents.validation import argument_problem
from trialrun._authoring.drafts import Case
from trialrun._core.jsonish import JsonObject, as_object, as_text
from trialrun._core.text import plural, shorten
from trialrun._results.record import TestRecord


@dataclass
class Review:
    """`is_clean` says that every task succeeded with no bad argument, and that every tool was used."""

    lines: list[str]
    is_clean: bool


def review(tools: list[JsonObject], cases: list[Case], tests: list[TestRecord], trace: list[JsonObject]) -> Review:
    """From the run record's tests, for outcomes, and the lines of the trace, for tool calls."""
    calls = defaultdict(list)
    for line in trace:
        if line["kind"] == "tool":
            calls[line.get("test")].append(line)
    by_id = {str(case.get("id")): case for case in cases}
    measured = [test for test in tests if test.outcome in ("passed", "failed")]
    tried = [(test, by_id.get(test.id.rpartition("[")[2][:-1], {}), calls[test.id]) for test in measured]
    made = [call for _, _, own in tried for call in own]
    schemas = {tool["name"]: as_object(tool.get("inputSchema")) for tool in tools}
    errors = [(call["tool"], *found) for call in made if (found := _error(call, schemas))]
    used, wanted = {call["tool"] for call in made}, {case.get("tool") for case in cases}
    errored = [test for test in tests if test not in measured]
    sections = {
        "Failed tasks": [_failure(test, case, own) for test, case, own in tried if test.outcome == "failed"],
        "Argument errors": [f"{tool}: {text}" for tool, in_arguments, text in errors if in_arguments],
        "Confused pairs": [
            f"wanted {case.get('tool')}, got {got}" for _, case, own in tried if (got := _instead(case, own))
        ],
        # A task that measured nothing may have been the one to use a tool.
        "Unused tools": [] if errored else [name for name in schemas if name not in used],
        "Tools with no task": [name for name in schemas if name not in wanted],
    }
    is_clean = not any(sections.values())
    sections["Other tool errors"] = [f"{tool}: {text}" for tool, in_arguments, text in errors if not in_arguments]
    sections["Not measured"] = [_why(test) for test in errored]
    passed = [own for test, _, own in tried if test.outcome == "passed"]
    lines = [f"{len(passed)} of {plural(len(tests), 'task')} succeeded."]
    if rehearsed := sum(any(call.get("result") == HELD_BACK for call in own) for own in passed):
        lines.append(f"In {rehearsed} of those, a tool was not really run: it is not marked read-only. See --allow.")
    for title, items in sections.items():
        counted = [f"  {item}{f' ({count} times)' if count > 1 else ''}" for item, count in Counter(items).items()]
        lines += [f"{title}:", *counted] if items else []
    return Review(lines, is_clean)


def _error(call: JsonObject, schemas: dict[str, JsonObject]) -> tuple[bool, str] | None:
    """Whether the fault is in the arguments, and what it is. A lenient server may have let bad ones through."""
    error = as_text(call.get("error"))
    problem = argument_problem(schemas[call["tool"]], as_object(call.get("args"))) if call["tool"] in schemas else None
    is_unreadable = error.startswith("The arguments are not")
    text = error if is_unreadable else problem or error
    return (bool(problem) or is_unreadable, _one_line(text)) if text else None


def _instead(case: Case, calls: list[JsonObject]) -> str | None:
    """The tool that the agent ended on, when it never called the right one. A look-up before that is no mistake."""
    names = [as_text(call["tool"]) for call in calls]
    return names[-1] if names and case.get("tool") not in names else None


def _failure(test: TestRecord, case: Case, calls: list[JsonObject]) -> str:
    made = ", ".join(call["tool"] + (" (error)" if call.get("error") else "") for call in calls) or "no tool"
    return f"{case.get('id', test.id)}: {shorten(repr(case.get('task', '')), 100)} called {shorten(made, 200)}"


def _why(test: TestRecord) -> str:
    failures = (trial.failure.message for trial in test.trials if trial.failure)
    return _one_line(next(failures, f"{test.id} did not run."))


def _one_line(text: str) -> str:
    return shorten(" ".join(text.split()), 240)
