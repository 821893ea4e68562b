"""The lines that close a pytest run."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from trialrun._core.text import dollars, plural, printable
from trialrun._report.other_failures import by_cause, count_others, has_llm_failures, what_happened
from trialrun._report.overlap import overlap_lines
from trialrun._report.recorded_again import MEANING, recorded_again
from trialrun._results.record import OUTAGE_STATUS, CallRecord, RunRecord, Totals, every_call

if TYPE_CHECKING:
    from trialrun._report.misses.groups import Misses
    from trialrun._results.sections import Analysis, Gate

_MOST_LISTED = 10
# By pytest's exit status, for a record that does not name the cause, as none of the first release does.
_WHY = {
    1: "a test that is not an llm test failed, or a plugin failed the run. Its output says which",
    2: "it was interrupted, or could not collect a file",
    5: "it found no test",
}


def summary_lines(record: RunRecord, *, verbose: bool = False, after_tracebacks: bool = False) -> list[str]:
    shown, missed = record.gates, []
    if (record.totals.errors or record.totals.failed) and (misses := misses_of(record)):
        from trialrun._report.misses.terminal import miss_lines, waiting_gates

        waiting = [] if verbose else waiting_gates(record, misses)
        shown = [gate for gate in shown if gate not in waiting]
        missed = miss_lines(misses, waiting, verbose=verbose, after_tracebacks=after_tracebacks)
    parts = [
        *_comparisons(record, verbose),
        _recorded_again(record, verbose),
        [line for gate in shown for line in _gate(gate, record, verbose)],
        missed,
        _agents(record.totals, verbose),
        _totals(record) + exit_note(record),
        _analysis(record.analysis),
    ]
    lines = [line for part in parts if part for line in ["", *part]][1:]
    return [printable(line).replace("\n", "\\n") for line in lines]


def misses_of(record: RunRecord) -> Misses | None:
    """Only a run with a miss loads what groups them."""
    failures = (trial.failure for test in record.tests for trial in test.trials if trial.failure)
    if not any(failure.miss or failure.type == "CassetteMiss" for failure in failures):
        return None
    from trialrun._report.misses.groups import find_misses

    return find_misses(record)


def _comparisons(record: RunRecord, verbose: bool) -> list[list[str]]:
    """Pass rates, confusion matrices, leaderboards and drift. Each is imported only by a run that has it."""
    parts = []
    if repeated := [test for test in record.tests if len(test.trials) > 1 or test.plan.tolerates_noise]:
        from trialrun._report.pass_rates import pass_rate_lines

        parts.append(pass_rate_lines(repeated, verbose=verbose))
    if record.confusion_matrices:
        from trialrun._report.matrices import matrix_parts

        parts += matrix_parts(record.confusion_matrices, verbose=verbose)
    if record.leaderboards:
        from trialrun._report.leaderboards import leaderboard_lines

        parts += [leaderboard_lines(board, record) for board in record.leaderboards]
    if blessed := [test for test in record.tests if test.baseline or (test.golden and test.golden.orphans)]:
        from trialrun._report.drift import drift_lines

        parts.append(drift_lines(blessed, verbose=verbose))
    return parts


def _gate(gate: Gate, record: RunRecord, verbose: bool) -> list[str]:
    lines = [f"Gate {gate.id} {gate.outcome.upper()}: {gate.reason}"]
    if gate.outcome != "failed":
        return lines
    from trialrun._results.behind_gates import cases_behind

    cases = [f"  {test.id}: {why}" for test, why in cases_behind(record)[gate].items()]
    if not verbose and len(cases) > _MOST_LISTED:
        cases[_MOST_LISTED:] = [f"  And {len(cases) - _MOST_LISTED:,} more, which -v lists."]
    return lines + cases


def _agents(totals: Totals, verbose: bool) -> list[str]:
    if not totals.agents:
        return []
    from trialrun._report.agents import agent_lines

    return agent_lines(totals, verbose=verbose)


def _recorded_again(record: RunRecord, verbose: bool) -> list[str]:
    again = {test: None for test in record.tests for trial in test.trials if trial.recording > 1}
    lines = [f"{test.id} {said}." for test in again if (said := recorded_again(test))]
    if not verbose and len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED:] = [f"And {len(lines) - _MOST_LISTED:,} more, which -v lists."]
    return [*lines, MEANING] if lines else []


def problem_lines(record: RunRecord) -> list[str]:
    """What pytest's own summary says, for when there is none."""
    lines = []
    folded = misses.folded if (misses := misses_of(record)) else set()
    for test in (test for test in record.tests if test.outcome in ("failed", "error") and test not in folded):
        why = next(
            (trial.failure.summary for trial in test.trials if trial.failure and trial.outcome == test.outcome), ""
        )
        lines.append(printable(f"{test.outcome.upper()} {test.id} - {why}"))
    lines += [f"ERROR {plural(len(folded), 'test')} lacked a recording, as explained above"] if folded else []
    if record.other_failures:
        lines += _other_lines(record)
    totals = record.totals
    xfailed = sum(test.xfailed and test.outcome == "skipped" for test in record.tests)
    tally = {"failed": totals.failed, "errors": totals.errors, "passed": totals.passed}
    tally |= {"xfailed": xfailed, "skipped": totals.skipped - xfailed}
    counts = ", ".join(f"{count:,} {name}" for name, count in tally.items() if count)
    said = "; ".join([counts or "no llm test ran", *count_others(record)])
    return [*lines, f"{'FAILED' if record.exit_status else 'PASSED'}: {said}"]


def _other_lines(record: RunRecord) -> list[str]:
    lines = []
    for first, *alike in by_cause(record):
        subject = f"{first.id} {what_happened(first)}" if first.phase != "call" else first.id
        line = f"{'FAILED' if first.phase == 'call' else 'ERROR'} {f'{subject} - ' if first.id else ''}{first.summary}"
        lines.append(printable(line + f" (and {len(alike):,} more like it)" * bool(alike)))
    return lines


def exit_note(record: RunRecord, quote: Callable[[str], str] = str) -> list[str]:
    """What the llm tests' results do not say: which servers were replayed or models swapped, and why the run ended."""
    servers = []
    if record.totals.replayed_servers:
        from trialrun._report.agents import replayed_server_lines

        servers = replayed_server_lines(record, quote)
    if not record.swaps:
        return servers + _why_it_ended(record)
    from trialrun._report.swaps import swap_lines
    from trialrun._results.swaps import has_swap_errors

    return servers + swap_lines(record, quote) + ([] if has_swap_errors(record) else _why_it_ended(record))


def _why_it_ended(record: RunRecord) -> list[str]:
    status = record.exit_status
    if status == OUTAGE_STATUS:
        return [f"Every problem was an outage, so the exit status is {status}."]
    if status == 0 or record.other_failures or (status == 1 and has_llm_failures(record)):
        return []
    return [f"pytest exited with status {status}: {_WHY.get(status, 'see its output')}."]


def cost_line(record: RunRecord) -> str:
    calls = every_call(record.tests, record.shared)
    spent, recorded = ([call.cost_usd for call in calls if call.source == s] for s in ("live", "replayed"))
    return f"Cost: {_sum(spent)} spent, {_sum(recorded)} recorded"


def _analysis(analysis: Analysis | None) -> list[str]:
    if analysis is None:
        return []
    if analysis.text is None:
        return [f"No analysis: {analysis.error}"]
    title = f"Analysis, model-written by {analysis.model}. It may be wrong, and changes no result:"
    return [title, *(f"  | {line}" for line in analysis.text.splitlines())]


def _totals(record: RunRecord) -> list[str]:
    totals = record.totals
    sources = [f"{totals.live_calls:,} live", f"{totals.replayed_calls:,} replayed"]
    if totals.unanswered_calls:
        sources[0] += f" ({totals.unanswered_calls:,} unanswered)"
    if totals.mocked_calls:
        sources.append(f"{totals.mocked_calls:,} mocked")
    lines = [
        f"{plural(totals.tests, 'llm test')} in {record.mode} mode, "
        f"{plural(totals.calls, 'model call')}: {', '.join(sources)}"
    ]
    if totals.calls:
        lines += [_tokens(totals), cost_line(record), *_unknown_costs(every_call(record.tests, record.shared))]
    return lines + (overlap_lines(record) if totals.live_calls else [])


def _tokens(totals: Totals) -> str:
    cached = f" ({totals.cached_tokens:,} cached)" if totals.cached_tokens else ""
    reasoning = f" ({totals.reasoning_tokens:,} reasoning)" if totals.reasoning_tokens else ""
    return f"Tokens: {totals.input_tokens:,} in{cached}, {totals.output_tokens:,} out{reasoning}"


def _unknown_costs(calls: list[CallRecord]) -> list[str]:
    lines = []
    unknown = [call for call in calls if call.cost_usd is None]
    if unpriced := sorted({call.model for call in unknown if call.usage.input_tokens}):
        lines.append(f"No price is known for {', '.join(unpriced)}. Add `model input output` lines to llm_prices.")
    if uncounted := [call for call in unknown if not call.usage.input_tokens]:
        hint = " A streamed OpenAI chat call needs stream_options={'include_usage': True}."
        streamed = any(call.params.get("stream") and not call.error for call in uncounted)
        lines.append(f"{plural(len(uncounted), 'call')} came with no token counts.{hint if streamed else ''}")
    return lines


def _sum(costs: list[float | None]) -> str:
    known = sum(cost for cost in costs if cost is not None)
    if None not in costs:
        return dollars(known)
    return f"{dollars(known)} plus an unknown amount" if known else "unknown"
