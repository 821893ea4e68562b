"""Gates: verdicts on the cases of one function, under one variant, taken together."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from trialrun._core.jsonish import JsonObject
from trialrun._core.text import plural, shorten
from trialrun._results.baselines import is_unchanged, summarise
from trialrun._results.plans import plan_of
from trialrun._results.record import by_function_and_variant, scores_of
from trialrun._stats.intervals import clustered_mean
from trialrun._stats.permutation import holm, regression_p_value, runs_needed, smallest_p_value

ALPHA = 0.01
# For each measure, each case's scores in the baseline and now. The trial's own score is the measure None.
_Pairs = dict[str | None, list[tuple[list[float], list[float]]]]


def build_gates(tests: list[JsonObject], *, against_baselines: bool) -> list[JsonObject]:
    gates = []
    for cases in _noisy_groups(tests):
        if in_set := [test for test in cases if test["plan"]["min_score"] is not None]:
            gates.append(_min_score_gate(in_set))
        if against_baselines and (blessed := [test for test in cases if test["baseline"] is not None]):
            gates.append(_baseline_gate(blessed))
    return gates


def underpowered(tests: list[JsonObject]) -> Iterator[str]:
    """A warning for each group of freshly blessed tests whose baseline gate could never fail."""
    for cases in _noisy_groups(tests):
        summaries = [summary for test in cases if (summary := summarise(test["trials"]))]
        scores = [summary["scores"] for summary in summaries]
        collapse = _pairs([(summary, [0.0] * len(summary["scores"]), {}) for summary in summaries])
        if smallest_p_value(scores) * len(_family(collapse)) > ALPHA:
            runs = runs_needed(scores, ALPHA / len(collapse))
            remedy = f"runs={runs} would do, or more cases" if runs else "no trial scored above 0"
            yield f"{_name(cases, 'baseline')} has too few trials ever to fail at p <= {ALPHA}: {remedy}."


def _noisy_groups(tests: list[JsonObject]) -> Iterator[list[JsonObject]]:
    ran = (test for test in tests if test["outcome"] == "error" or test["score"] is not None)
    return iter(by_function_and_variant(test for test in ran if plan_of(test).tolerates_noise).values())


def _min_score_gate(cases: list[JsonObject]) -> JsonObject:
    wanted = max(test["plan"]["min_score"] for test in cases)
    measured = [scores for test in cases if (scores := scores_of(test["trials"]))]
    estimate = clustered_mean(measured) if measured else None
    too_low = fmean(fmean(_at_best(test)) for test in cases) < wanted - 1e-9
    crashed = sum(any((trial["failure"] or {}).get("crash") for trial in test["trials"]) for test in cases)
    total = max(test["cases_in_set"] for test in cases)
    mean = "no score"
    if estimate is not None:
        # Enough digits that a mean just under the bar does not read as equal to it.
        digits = next((n for n in range(2, 9) if round(estimate.mean, n) != wanted or not too_low), 9)
        mean = f"mean score {estimate.mean:.{digits}f} ({estimate.low:.2f} to {estimate.high:.2f})"
    said = [f"{mean} over {plural(len(measured), 'case')}, {'under' if too_low else 'against'} min_score={wanted}"]
    said += [f"{plural(crashed, 'case')} crashed"] if crashed else []
    said += [f"only {len(cases):,} of its {total:,} cases ran"] if len(cases) < total else []
    gate = _gate(cases, "min_score", failed=too_low or bool(crashed), said=said)
    interval = estimate and [estimate.low, estimate.high]
    return gate | {"value": estimate and estimate.mean, "p_value": None, "interval": interval, "min_score": wanted}


def _baseline_gate(cases: list[JsonObject]) -> JsonObject:
    compared = []
    for test in cases:
        now = summarise(test["trials"], test["recordings"])
        # They hold no new evidence, and their ties would only hide a drop in the rest.
        if now is None or _has_error(test) or not is_unchanged(test["baseline"], now):
            scores = _at_best(test)
            unmeasured = len(scores) - len(now["scores"] if now else ())
            verdicts = now["verdicts"] if now else {}
            passes = {
                key: verdicts.get(key, {"passed": 0})["passed"] + unmeasured for key in test["baseline"]["verdicts"]
            }
            compared.append((test["baseline"], scores, passes))
    pairs = _pairs(compared)
    family = _family(pairs)
    measures = [
        {
            "criterion": name,
            "before": fmean(fmean(before) for before, _ in pairs[name]),
            "after": fmean(fmean(after) for _, after in pairs[name]),
            "p_value": p_value,
        }
        for name, p_value in zip(family, holm([regression_p_value(pairs[name]) for name in family]), strict=True)
    ]
    fallen = [each for each in measures if each["p_value"] <= ALPHA]  # type: ignore[operator]
    said = [_describe(each) for each in fallen[:5] or measures[:1]]
    if compared:
        said[-1] += f" over {plural(len(compared), 'case')}"
    if unchanged := len(cases) - len(compared):
        said.append(f"{plural(unchanged, 'case')} replayed unchanged")
    drops = [fmean(scores_of(t["trials"])) - fmean(t["baseline"]["scores"]) for t in cases if t["score"] is not None]
    return _gate(cases, "baseline", failed=bool(fallen), said=said) | {
        "value": fmean(drops) if drops else None,
        "p_value": min((each["p_value"] for each in measures), default=1.0),  # type: ignore[type-var]
        "measures": measures,
    }


def _pairs(compared: list[tuple[JsonObject, list[float], dict[str, int]]]) -> _Pairs:
    """From each case's baseline, its scores now, and its passes now by criterion."""
    pairs: _Pairs = defaultdict(list)
    for baseline, scores, passes in compared:
        pairs[None].append((baseline["scores"], scores))
        for key, verdict in baseline["verdicts"].items():
            pairs[key].append(
                (_ones(verdict["passed"], len(baseline["scores"])), _ones(passes.get(key, 0), len(scores)))
            )
    return pairs


def _family(pairs: _Pairs) -> list[str | None]:
    """A criterion with too few trials ever to reach significance would only raise the bar for the others."""

    def could_fail(cases: list[tuple[list[float], list[float]]]) -> bool:
        deals = (math.comb(len(before) + len(after), len(after)) for before, after in cases[:8])
        return math.prod(deals) >= 1 / ALPHA

    return [name for name, cases in pairs.items() if name is None or could_fail(cases)]


def _ones(passes: int, trials: int) -> list[float]:
    return [1.0] * passes + [0.0] * (trials - passes)


def _at_best(test: JsonObject) -> list[float]:
    """The scores, had each trial that errored, or was not run after an error, been perfect."""
    scores = scores_of(test["trials"])
    return scores + [1.0] * (test["plan"]["runs"] - len(scores) if _has_error(test) else 0)


def _has_error(test: JsonObject) -> bool:
    return bool(test["outcome"] == "error" or test["trials_errored"])


def _describe(measure: JsonObject) -> str:
    name = "score" if measure["criterion"] is None else repr(shorten(measure["criterion"], 80))
    return f"{name} {measure['before']:.2f} -> {measure['after']:.2f} (p = {measure['p_value']:.2g})"


def _gate(cases: list[JsonObject], kind: str, *, failed: bool, said: list[str]) -> JsonObject:
    errored = sum(map(_has_error, cases))
    return {
        "id": _name(cases, kind),
        "kind": kind,
        "outcome": "failed" if failed else "error" if errored else "passed",
        "function": cases[0]["function"],
        "variant": cases[0]["variant"],
        "reason": "; ".join([*said, *([f"{plural(errored, 'case')} errored"] if errored else [])]),
    }


def _name(cases: list[JsonObject], kind: str) -> str:
    labels = "-".join(cases[0]["variant"].values())
    return f"{cases[0]['function']}::{kind}" + (f"[{labels}]" if labels else "")
