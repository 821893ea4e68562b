"""Leaderboards in the terminal."""

from __future__ import annotations

from trialrun._core.jsonish import JsonObject
from trialrun._core.text import dollars, plural
from trialrun._report.columns import aligned
from trialrun._results.record import variant_name


def leaderboard_lines(board: JsonObject) -> list[str]:
    functions, rows = board["functions"], board["rows"]
    where = functions[0] if len(functions) == 1 else plural(len(functions), "test function")
    cases = plural(board["shared_cases"], "case")
    if board["shared_cases"] < board["cases"]:
        cases = f"the {cases} of {board['cases']:,} that every ranked variant ran"
    lines = [f"Leaderboard by {' and '.join(board['varies'])}, on {cases} in {where}:"]
    if rows:
        k = min(len(row["pass_hat_k"]) for row in rows)
        scored = any(abs(row["score"] - row["pass_rate"]) > 1e-9 for row in rows)
        head = ["", *board["varies"], f"{'score' if scored else 'pass rate'} (95%)", *[f"pass^{k}"] * (k > 1), "cost"]
        lines += aligned([[*head, "gap to the leader"], *(_row(row, board["varies"], k) for row in rows)])
    why = "no case was measured for every variant" if not rows else "no trial was measured"
    return lines + [f"  Not ranked, as {why}: {variant_name(variant)}" for variant in board["unranked"]]


def _row(row: JsonObject, varies: list[str], k: int) -> list[str]:
    low, high = row["interval"]
    errors = f", {row['trials_errored']} errored" if row["trials_errored"] else ""
    return [
        f"{row['rank']:>3}",
        *(row["variant"].get(dimension, "-") for dimension in varies),
        f"{row['score']:.2f} ({low:.2f}-{high:.2f}){errors}",
        *[f"{row['pass_hat_k'][k - 1]:.2f}"] * (k > 1),
        "unknown" if row["cost_usd"] is None else dollars(row["cost_usd"]),
        _gap(row),
    ]


def _gap(row: JsonObject) -> str:
    if row["within_noise"] is None:
        return ""
    stderr = "" if row["gap_stderr"] is None else f" (standard error {row['gap_stderr']:.2f})"
    return f"{row['gap']:.2f}{stderr}, {'within' if row['within_noise'] else 'beyond'} noise"
