"""The run record: one versioned JSON document, of which every report is a function. See docs/formats.md."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from trialrun._core.jsonish import JsonObject, to_json, to_utf8
from trialrun._core.usage import Usage, total_cost
from trialrun._tap.files import write_atomically
from trialrun._tap.redaction import redact

FORMAT = 1


def build_test(test_id: str, outcome: str, trials: list[JsonObject], *, xfailed: bool, seconds: float) -> JsonObject:
    counts = Counter(trial["outcome"] for trial in trials)
    measured = counts["passed"] + counts["failed"]
    return {
        "id": redact(test_id),
        "outcome": outcome,
        "xfailed": xfailed,
        "seconds": round(seconds, 4),
        "trials_passed": counts["passed"],
        "trials_failed": counts["failed"],
        "trials_errored": counts["error"],
        "score": counts["passed"] / measured if measured else None,
        "cost_usd": total_cost(call["cost_usd"] for trial in trials for call in trial["calls"]),
        "trials": trials,
    }


def build_record(tests: list[JsonObject], shared: list[JsonObject], *, run_id: str, mode: str) -> JsonObject:
    """`shared` holds the calls of wider-scoped fixtures and named cassettes."""
    record = {"tests": tests, "shared": shared, "gates": [], "leaderboards": []}
    return {"format": FORMAT, "run": run_id, "mode": mode, "totals": _totals(record), **record}


def every_call(record: JsonObject) -> Iterator[JsonObject]:
    for holder in [*(trial for test in record["tests"] for trial in test["trials"]), *record["shared"]]:
        yield from holder["calls"]


def _totals(record: JsonObject) -> JsonObject:
    outcomes = Counter(test["outcome"] for test in record["tests"])
    calls = list(every_call(record))
    sources = Counter(call["source"] for call in calls)
    return {
        "tests": len(record["tests"]),
        "passed": outcomes["passed"],
        "failed": outcomes["failed"],
        "errors": outcomes["error"],
        "skipped": outcomes["skipped"],
        "calls": len(calls),
        "live_calls": sources["live"],
        "replayed_calls": sources["replayed"],
        "mocked_calls": sources["mocked"],
        "unanswered_calls": sum(call["error"] is not None and call["source"] == "live" for call in calls),
        **{name: sum(call["usage"][name] for call in calls) for name in Usage.__slots__},
        "cost_usd": total_cost(call["cost_usd"] for call in calls),
        "spent_usd": total_cost(call["cost_usd"] for call in calls if call["source"] == "live"),
    }


def encode_record(record: JsonObject) -> bytes:
    return to_utf8(to_json(record) + "\n")


def keep_as_last_run(content: bytes, root: Path) -> None:
    folder = root / ".trialrun" / "runs"
    if not (folder / ".gitignore").exists():
        write_atomically(folder / ".gitignore", b"*\n")
    write_atomically(folder / "last.json", content)
