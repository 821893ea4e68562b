"""Gates: verdicts on the cases of one function, under one variant, taken together."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import fmean

from trialrun._core.jsonish import JsonObject
from trialrun._core.text import plural, shorten
from trialrun._results.baselines import is_unchanged, summarise
from trialrun._results.plans import plan_of
from trialrun._results.record import by_function_and_variant, scores_of
from trialrun._results.regression import ALPHA, Case, measure
from trialrun._stats.intervals import clustered_mean
from trialrun._stats.permutation import runs_needed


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
        measures = measure([Case(summary, [0.0] * len(summary["scores"]), {}) for summary in summaries])
        if measures[0]["lowest_p_value"] > ALPHA:
            criteria = any(summary["verdicts"] for summary in summaries)
            runs = runs_needed([summary["scores"] for summary in summaries], ALPHA / max(len(measures), 1 + criteria))
            too_few = f"has too few trials ever to fail at p <= {ALPHA}: runs={runs} would do, or more cases."
            yield f"{_name(cases, 'baseline')} {too_few if runs else 'can never fail, as no trial scored above 0.'}"
        elif len(measures) == 1 and any(summary["verdicts"] for summary in summaries):
            yield f"{_name(cases, 'baseline')} has too few trials ever to fail on a criterion: raise runs a little."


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
    compared = [case for test in cases if (case := _as_evidence(test))]
    measures = measure(compared)
    fallen = [each for each in measures if each["p_value"] <= ALPHA]
    said = [_describe(each) for each in fallen[:5] or measures[:1]]
    scored = [(fmean(test["baseline"]["scores"]), test["score"]) for test in cases if test["score"] is not None]
    before, after = (fmean(pair[side] for pair in scored) if scored else 0.0 for side in (0, 1))
    if compared:
        said[-1] += f" over {plural(len(compared), 'case')}" + ", if errors count as passes" * any(
            map(_has_error, cases)
        )
    if compared and not fallen and all(each["lowest_p_value"] > ALPHA for each in measures):
        said.append("inconclusive, as no fall could fail with so few trials")
    if unchanged := len(cases) - len(compared):
        overall = f", so the score of all went {before:.2f} -> {after:.2f}" if compared else ""
        said.append(f"{plural(unchanged, 'case')} replayed unchanged{overall}")
    lost = [] if any(test["plan"]["min_score"] is not None for test in cases) else _lost_outright(compared)
    said += [f"{shorten(key, 80)!r} was blessed as PASS in one trial, and now fails in most" for key in lost[:5]]
    said = said if scored else ["nothing was measured"]
    return _gate(cases, "baseline", failed=bool(fallen or lost), said=said) | {
        "value": after - before if scored else None,
        "p_value": min((each["p_value"] for each in measures), default=1.0),
        "measures": measures,
    }


def _as_evidence(test: JsonObject) -> Case | None:
    """A case that replayed unchanged holds none, and its tie would only hide a fall in the rest."""
    now = summarise(test["trials"], test["recordings"])
    if now is not None and not _has_error(test) and is_unchanged(test["baseline"], now):
        return None
    scores = _at_best(test)
    unmeasured = len(scores) - len(now["scores"] if now else ())
    verdicts = now["verdicts"] if now else {}
    passes = {key: verdicts.get(key, {"passed": 0})["passed"] + unmeasured for key in test["baseline"]["verdicts"]}
    return Case(test["baseline"], scores, passes)


def _lost_outright(cases: list[Case]) -> list[str]:
    """One blessed trial is too few for a statistical test, and more trials now must not turn a red test green."""
    return [
        key
        for case in cases
        if len(case.baseline["scores"]) == 1
        for key, verdict in case.baseline["verdicts"].items()
        if verdict["verdict"] == "PASS" and case.passes[key] < len(case.scores) / 2
    ]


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
