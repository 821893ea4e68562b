"""The run record: one versioned JSON document, of which every report is a function. See docs/formats.md."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import fmean

from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject, to_json, to_utf8
from trialrun._core.redaction import redact
from trialrun._core.usage import Usage, total_cost
from trialrun._results.plans import Plan
from trialrun._runtime.files import read_versioned_json, write_atomically

FORMAT = 1
# EX_TEMPFAIL: try again later.
OUTAGE_STATUS = 75


# What is known of a test whose worker died before it could say.
_UNDESCRIBED: JsonObject = {
    "ran_alone": None,
    "case": "",
    "variant": {},
    "cases_in_set": 1,
    "golden": None,
    "baseline": None,
    "recordings": None,
}


def build_test(
    test_id: str, outcome: str, trials: list[JsonObject], about: JsonObject, *, xfailed: bool, seconds: float
) -> JsonObject:
    counts = Counter(trial["outcome"] for trial in trials)
    scores = scores_of(trials)
    return {
        "id": redact(test_id),
        "function": redact(test_id.partition("[")[0]),
        "plan": Plan().to_json(),
        **_UNDESCRIBED,
        **about,
        "outcome": outcome,
        "xfailed": xfailed,
        "seconds": round(seconds, 4),
        "trials_passed": counts["passed"],
        "trials_failed": counts["failed"],
        "trials_errored": counts["error"],
        "score": fmean(scores) if scores else None,
        "cost_usd": total_cost(call["cost_usd"] for trial in trials for call in trial["calls"]),
        "trials": trials,
    }


def scores_of(trials: list[JsonObject]) -> list[float]:
    """Errored and skipped trials have none."""
    return [trial["score"] for trial in trials if trial["score"] is not None]


def variant_name(variant: dict[str, str]) -> str:
    return ", ".join(f"{name}={label}" for name, label in variant.items())


def group_of(test_or_gate: JsonObject) -> tuple[str, str]:
    """What a gate has in common with its cases."""
    return test_or_gate["function"], variant_name(test_or_gate["variant"])


def by_function_and_variant(tests: Iterable[JsonObject]) -> dict[tuple[str, str], list[JsonObject]]:
    groups = defaultdict(list)
    for test in tests:
        groups[group_of(test)].append(test)
    return groups


def with_commonest_failure(trials: list[JsonObject], outcome: str) -> JsonObject | None:
    """The first trial with this outcome whose failure is the one that most of them had."""
    failed = [trial for trial in trials if trial["outcome"] == outcome and trial["failure"]]
    counts = Counter(trial["failure"]["summary"] for trial in failed)
    return max(failed, key=lambda trial: counts[trial["failure"]["summary"]], default=None)


def build_record(
    tests: list[JsonObject],
    shared: list[JsonObject],
    gates: list[JsonObject],
    leaderboards: list[JsonObject],
    about: JsonObject,
) -> JsonObject:
    """`shared` holds the calls that no trial owns, and `about` the facts of the run, such as its mode."""
    results = {"tests": tests, "shared": shared, "gates": gates, "leaderboards": leaderboards}
    return {"format": FORMAT, "shard": None, "analysis": None, **about, "totals": _totals(results), **results}


def with_shared_calls(record: JsonObject, owner: JsonObject) -> JsonObject:
    grown = record | {"shared": [*record["shared"], owner]}
    return grown | {"totals": _totals(grown)}


def tokens_of(trials: list[JsonObject]) -> dict[str, int]:
    calls = [call for trial in trials for call in trial["calls"]]
    return {name: sum(call["usage"][name] for call in calls) for name in ("input_tokens", "output_tokens")}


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


def read_record(path: Path) -> JsonObject:
    record = read_versioned_json(path, "run record", FORMAT, UsageError, "run pytest again with --llm-json") or {}
    if missing := [name for name in ("totals", "tests", "gates", "exit_status") if name not in record]:
        raise UsageError(f"{path} is not a run record: it has no {missing[0]!r}. Write one with pytest --llm-json.")
    return record


def keep_as_last_run(record: JsonObject, root: Path) -> None:
    folder = root / ".trialrun" / "runs"
    if not (folder / ".gitignore").exists():
        write_atomically(folder / ".gitignore", b"*\n")
    write_atomically(folder / "last.json", encode_record(record))
