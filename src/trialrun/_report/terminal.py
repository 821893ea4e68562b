"""The lines that close a pytest run."""

from __future__ import annotations

from trialrun._core.jsonish import JsonObject
from trialrun._core.text import dollars, plural, printable
from trialrun._report.drift import drift_lines
from trialrun._report.leaderboards import leaderboard_lines
from trialrun._report.pass_rates import pass_rate_lines
from trialrun._results.record import every_call


def summary_lines(record: JsonObject, *, verbose: bool = False) -> list[str]:
    gates = [f"Gate {gate['id']} {gate['outcome'].upper()}: {gate['reason']}" for gate in record["gates"]]
    tests = record["tests"]
    parts = [pass_rate_lines(tests, verbose=verbose), *map(leaderboard_lines, record["leaderboards"])]
    parts += [drift_lines(tests, verbose=verbose), gates, _totals(record)]
    lines = [line for part in parts if part for line in ["", *part]][1:]
    return [printable(line).replace("\n", "\\n") for line in lines]


def _totals(record: JsonObject) -> list[str]:
    totals = record["totals"]
    sources = [f"{totals['live_calls']:,} live", f"{totals['replayed_calls']:,} replayed"]
    if totals["unanswered_calls"]:
        sources[0] += f" ({totals['unanswered_calls']:,} unanswered)"
    if totals["mocked_calls"]:
        sources.append(f"{totals['mocked_calls']:,} mocked")
    lines = [
        f"{plural(totals['tests'], 'llm test')} in {record['mode']} mode, "
        f"{plural(totals['calls'], 'model call')}: {', '.join(sources)}"
    ]
    if totals["calls"]:
        lines += [_tokens(totals), *_costs(list(every_call(record)))]
    return lines + _errors(record)


def _tokens(totals: JsonObject) -> str:
    cached = f" ({totals['cached_tokens']:,} cached)" if totals["cached_tokens"] else ""
    reasoning = f" ({totals['reasoning_tokens']:,} reasoning)" if totals["reasoning_tokens"] else ""
    return f"Tokens: {totals['input_tokens']:,} in{cached}, {totals['output_tokens']:,} out{reasoning}"


def _costs(calls: list[JsonObject]) -> list[str]:
    spent, recorded = ([call["cost_usd"] for call in calls if call["source"] == s] for s in ("live", "replayed"))
    lines = [f"Cost: {_sum(spent)} spent, {_sum(recorded)} recorded"]
    unknown = [call for call in calls if call["cost_usd"] is None]
    if unpriced := sorted({call["model"] for call in unknown if call["usage"]["input_tokens"]}):
        lines.append(f"No price is known for {', '.join(unpriced)}. Add `model input output` lines to llm_prices.")
    if uncounted := [call for call in unknown if not call["usage"]["input_tokens"]]:
        hint = " A streamed OpenAI chat call needs stream_options={'include_usage': True}."
        streamed = any(call["params"].get("stream") and not call["error"] for call in uncounted)
        lines.append(f"{plural(len(uncounted), 'call')} came with no token counts.{hint if streamed else ''}")
    return lines


def _sum(costs: list[float | None]) -> str:
    known = sum(cost for cost in costs if cost is not None)
    if None not in costs:
        return dollars(known)
    return f"{dollars(known)} plus an unknown amount" if known else "unknown"


def _errors(record: JsonObject) -> list[str]:
    missed = sum(
        any((trial["failure"] or {}).get("type") == "CassetteMiss" for trial in test["trials"])
        for test in record["tests"]
    )
    return [f"{plural(missed, 'test')} lacked a recording. Record with --llm-mode=auto."] if missed else []
