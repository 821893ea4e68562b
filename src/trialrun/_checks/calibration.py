"""`calibrate`: how often a judge agrees with labels that you trust."""

from __future__ import annotations

from collections.abc import Coroutine, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from trialrun._checks.judge import Question, pose, reach_verdict
from trialrun._core.errors import UsageError
from trialrun._core.text import printable, shorten
from trialrun._models.model import Model
from trialrun._runtime.awaiting import MustAwait, run_blocking
from trialrun._runtime.reporting import record_error
from trialrun._stats.agreement import cohens_kappa
from trialrun._stats.intervals import wilson

Interval = tuple[float, float]
# A label from a spreadsheet is text, and the text "false" is truthy.
_LABELS = dict.fromkeys(("true", "yes", "pass", "1"), True) | dict.fromkeys(("false", "no", "fail", "0"), False)


@dataclass(frozen=True)
class Disagreement:
    """An example that the judge got wrong. `passed` is its label, and `reason` is the judge's."""

    text: object
    passed: bool
    reason: str
    context: object = None


class Calibration:
    """A judge's agreement with the labels. Each rate has a 95% Wilson interval.

    `false_pass_rate` is over the examples labelled as failing, and `false_fail_rate` over those labelled as passing.
    A rate with no such example is None, and so is `kappa` when labels and verdicts are all one value.
    """

    false_pass_rate: float | None
    false_pass_interval: Interval | None
    false_fail_rate: float | None
    false_fail_interval: Interval | None

    def __init__(self, labels: list[bool], verdicts: list[bool], disagreements: list[Disagreement]) -> None:
        false_passes = sum(not each.passed for each in disagreements)
        agreed = len(labels) - len(disagreements)
        self.accuracy = agreed / len(labels)
        self.accuracy_interval = wilson(agreed, len(labels))
        self.kappa = cohens_kappa(labels, verdicts)
        self.false_pass_rate, self.false_pass_interval = _rate(false_passes, labels.count(False))
        self.false_fail_rate, self.false_fail_interval = _rate(len(disagreements) - false_passes, labels.count(True))
        self.disagreements = disagreements
        self._examples = len(labels)

    def __bool__(self) -> NoReturn:
        raise record_error(
            UsageError("A calibration is neither true nor false. Assert on a figure, such as .kappa >= 0.8.")
        )

    def __repr__(self) -> str:
        return (
            f"<{self._examples} examples: accuracy {_shown(self.accuracy, self.accuracy_interval)}, "
            f"kappa {'undefined' if self.kappa is None else f'{self.kappa:.2f}'}, "
            f"false passes {_shown(self.false_pass_rate, self.false_pass_interval)}, "
            f"false fails {_shown(self.false_fail_rate, self.false_fail_interval)}>"
        )

    def __str__(self) -> str:
        wrong = (
            f"  false {'fail' if each.passed else 'pass'}: {shorten(repr(each.text), 100)}: {each.reason}"
            for each in self.disagreements
        )
        return printable("\n".join([repr(self)[1:-1], *wrong]))


def calibrate(
    criterion: str, examples: Iterable[Mapping[str, Any]], *, model: Model | str | None = None, votes: int = 1
) -> Calibration:
    """Judge each example (a dict of `text`, `passed` and optionally `context` and `expected`) against its label."""
    return run_blocking(_calibrate(criterion, examples, model, votes))


def acalibrate(
    criterion: str, examples: Iterable[Mapping[str, Any]], *, model: Model | str | None = None, votes: int = 1
) -> Coroutine[Any, Any, Calibration]:
    """The async form of `calibrate`."""
    return MustAwait(_calibrate(criterion, examples, model, votes), "acalibrate")


async def _calibrate(
    criterion: str, examples: Iterable[Mapping[str, Any]], model: Model | str | None, votes: int
) -> Calibration:
    # Every example is read before the first call is paid for.
    labelled = [(each, _label(each, at), _question(each, at, criterion)) for at, each in enumerate(examples)]
    if not labelled:
        raise record_error(UsageError("calibrate() got no examples."))
    verdicts, disagreements = [], []
    for example, label, question in labelled:
        verdict = await reach_verdict(question, model, votes)
        verdicts.append(verdict.passed)
        if verdict.passed != label:
            disagreements.append(Disagreement(example["text"], label, verdict.reason, example.get("context")))
    return Calibration([label for _, label, _ in labelled], verdicts, disagreements)


def _question(example: Mapping[str, Any], position: int, criterion: str) -> Question:
    try:
        return pose(example["text"], criterion, context=example.get("context"), expected=example.get("expected"))
    except UsageError as error:
        error.add_note(f"It was found at examples[{position}].")
        raise


def _label(example: object, position: int) -> bool:
    if not isinstance(example, Mapping) or example.get("text") is None or "passed" not in example:
        shown = shorten(repr(example), 100)
        raise record_error(UsageError(f"examples[{position}] must be a dict with `text` and `passed`, but is {shown}."))
    if (label := _LABELS.get(str(example["passed"]).strip().lower())) is None:
        raise record_error(UsageError(f"examples[{position}] has passed={example['passed']!r}. Write true or false."))
    return label


def _rate(count: int, total: int) -> tuple[float | None, Interval | None]:
    return (count / total, wilson(count, total)) if total else (None, None)


def _shown(rate: float | None, interval: Interval | None) -> str:
    return "not measured" if interval is None else f"{rate:.2f} ({interval[0]:.2f} to {interval[1]:.2f})"
