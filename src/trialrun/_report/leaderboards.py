"""Leaderboards as text."""

from __future__ import annotations

from collections.abc import Callable

from trialrun._core.text import dollars, plural
from trialrun._report.columns import aligned
from trialrun._results.record import variant_name
from trialrun._results.sections import Leaderboard, Row


def leaderboard_lines(board: Leaderboard) -> list[str]:
    lines = [
        f"Leaderboard by {' and '.join(board.varies)}, on {cases_compared(board)}:",
        *aligned(board_rows(board)),
    ]
    return lines + [f"  Not ranked, as {why}: {name}" for name, why in unranked(board)]


def unranked(board: Leaderboard) -> list[tuple[str, str]]:
    """Each variant that has no rank, and why."""
    why = "no trial was measured" if board.rows else "no case was measured for every variant"
    return [(variant_name(v), "its model was never called" if v in board.uncalled else why) for v in board.unranked]


def cases_compared(board: Leaderboard, quote: Callable[[str], str] = str) -> str:
    """`quote` is applied to users' text."""
    functions, cases = board.functions, plural(board.shared_cases, "case")
    if board.shared_cases < board.cases:
        cases = f"the {cases} of {board.cases:,} that every ranked variant ran"
    return f"{cases} in {quote(functions[0]) if len(functions) == 1 else plural(len(functions), 'test function')}"


def board_rows(board: Leaderboard, quote: Callable[[str], str] = str) -> list[list[str]]:
    """The titles and then the rows, or nothing if no variant is ranked."""
    if not (rows := board.rows):
        return []
    k = min(len(row.pass_hat_k) for row in rows)
    measure = "score" if any(abs(row.score - row.pass_rate) > 1e-9 for row in rows) else "pass rate"
    titles = [
        "",
        *map(quote, board.varies),
        f"{measure} (95%)",
        *[f"pass^{k}"] * (k > 1),
        "cost",
        "gap to the leader",
    ]
    return [titles, *(_row(row, [quote(row.variant.get(name, "-")) for name in board.varies], k) for row in rows)]


def _row(row: Row, labels: list[str], k: int) -> list[str]:
    low, high = row.interval
    errors = f", {row.trials_errored} errored" if row.trials_errored else ""
    return [
        f"{row.rank:>3}",
        *labels,
        f"{row.score:.2f} ({low:.2f}-{high:.2f}){errors}",
        *[f"{row.pass_hat_k[k - 1]:.2f}"] * (k > 1),
        "unknown" if row.cost_usd is None else dollars(row.cost_usd),
        _gap(row),
    ]


def _gap(row: Row) -> str:
    if row.within_noise is None:
        return ""
    stderr = "" if row.gap_stderr is None else f" (standard error {row.gap_stderr:.2f})"
    return f"{row.gap:.2f}{stderr}, {'within' if row.within_noise else 'beyond'} noise"
