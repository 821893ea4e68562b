"""Which edits of a prompt broke which test."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from trialrun._core.text import plural
from trialrun._core.word_diff import is_same_edit
from trialrun._experiments.edits import Edit
from trialrun._experiments.evidence import CONVINCING, Arm, UnmeasuredError, fill, is_broken, is_worse
from trialrun._experiments.rounds import Draw, Result, Search
from trialrun._experiments.survey import Price, Surveyed, by_set, fails_a_gate, total_price
from trialrun._experiments.versions import OldVersion, Undo

# Enough to start a search. What it finds is then put to a stricter test.
_WORTH_A_SEARCH = 0.05
# The odds at which a step of the bisection is decided: at first, and again if what that found did not hold up.
_ODDS = (20, 400)
# A test that passes about this often with every edit undone is broken, and one that passes this often is flaky.
_BROKEN, _FLAKY = 0.1, 0.5
_NO_FAILING_CASE = "Its scores have fallen, but none is under min_score, which is what blame can trace."
_UNRECORDED = Result("missed", "It is not recorded, and none of its prompts was edited. Run pytest first.")

Verdict = Literal["blamed", "not_the_prompt", "too_flaky", "passes", "new", "failed_before", "unmeasured"]


class Cause(NamedTuple):
    """Edits that break a test, and only together. Of so many trials each, so many passed with them and without."""

    edits: tuple[Edit, ...]
    passes_with: int
    passes_without: int
    trials: int


@dataclass
class Suspect:
    """A test that fails, or has no recording of its present requests."""

    test: Surveyed
    old: OldVersion = field(default_factory=OldVersion)
    # Of today's test on the old recordings, with every edit undone.
    at_the_ref: Result = field(default_factory=lambda: Result("error"))
    price: Price = field(default_factory=Price)
    verdict: Verdict = "unmeasured"
    causes: list[Cause] = field(default_factory=list)
    # Passes and trials, live: as it is, and with every edit undone.
    now: tuple[int, int] = (0, 0)
    undone: tuple[int, int] = (0, 0)
    problem: Result | None = None
    is_settled: bool = False


class Looking:
    """The free experiment that finds each test's edits, by replaying the recordings of the ref."""

    def __init__(self, tests: Collection[Surveyed]) -> None:
        # Some low scores are to be expected in a set that passes.
        red = {group for group, cases in by_set(tests).items() if fails_a_gate(cases, {})}
        failed = [test for test in tests if test.outcome in ("failed", "missed")]
        self.suspects = [
            Suspect(test) for test in failed if not (test.eval_set and test.is_graded) or test.eval_set in red
        ]

    def searches(self) -> Iterator[Search[None]]:
        return map(self._look, self.suspects)

    def progress(self) -> str:
        return "Replaying the old recordings"

    def _look(self, suspect: Suspect) -> Search[None]:
        """A repeated test may have passed with a failure among its trials."""
        number = 1
        [suspect.at_the_ref] = [result] = yield [Draw(suspect.test.id, suspect.old, number)]
        while result.outcome == "failed" and number < suspect.test.trials:
            [result] = yield [Draw(suspect.test.id, suspect.old, number := number + 1)]
            suspect.at_the_ref = result if result.outcome == "passed" else suspect.at_the_ref
        prices = (suspect.test.price, suspect.at_the_ref.price, Price(1, None))
        suspect.price = max(prices, key=lambda price: price.calls)
        is_failing, has_edits = suspect.test.outcome == "failed", bool(suspect.old.edits)
        if not suspect.at_the_ref.has_recordings:
            suspect.verdict = "new"
        elif suspect.at_the_ref.failed_then:
            suspect.verdict = "failed_before"
        elif is_failing and not has_edits:
            suspect.verdict = "not_the_prompt"
        elif not has_edits:
            suspect.problem = _UNRECORDED
        suspect.is_settled = suspect.verdict != "unmeasured" or not has_edits


class Blame:
    def __init__(self, suspects: Sequence[Suspect], tests: Collection[Surveyed] = ()) -> None:
        """`tests` are all that were surveyed. What is red among them, and is no suspect, is listed as unmeasured."""
        red = [(test, test.reason) for test in tests if test.outcome == "error"]
        for group, cases in by_set(tests).items():
            if all(case.outcome == "passed" for case in cases) and fails_a_gate(cases, {}):
                red.append((Surveyed(id=group.name), _NO_FAILING_CASE))
        unmeasured = (Suspect(test, problem=Result("error", why), is_settled=True) for test, why in red)
        self.suspects = [*suspects, *unmeasured]
        self.open = [each for each in suspects if not each.is_settled]

    def estimate(self) -> Price:
        """The constants are fitted to benchmarks/blame_scenes.py."""
        counts = ((each, len(each.old.edits)) for each in self.open)
        return total_price(
            each.price.times(11 if count == 1 else 22 + 2.5 * math.log2(count)) for each, count in counts
        )

    def searches(self) -> Iterator[Search[None]]:
        return map(self._settle, self.open)

    def progress(self) -> str:
        return f"{sum(each.is_settled for each in self.open)} of {plural(len(self.open), 'test')} done"

    def _settle(self, suspect: Suspect) -> Search[None]:
        # One edit often breaks many tests. Once the first has found it, the others need no bisection.
        first = self.open[0]
        while suspect is not first and not first.is_settled and _have_a_choice_in_common(suspect, first):
            yield []
        search = _Bisection(suspect, self._is_known_to_break)
        try:
            suspect.verdict = yield from search.run()
        except UnmeasuredError as error:
            suspect.problem = error.result
        suspect.now, suspect.undone = ((arm.passes(), arm.trials) for arm in (search.now, search.undone))
        suspect.is_settled = True

    def _is_known_to_break(self, edit: Edit) -> bool:
        return any(are_one_edit(edit, other) for cause in self.open[0].causes for other in cause.edits)


def are_one_edit(one: Edit, other: Edit) -> bool:
    """As two tests saw it, perhaps each with a value of its own in the line."""
    if (one.place, one.kind, one.occurrence) != (other.place, other.kind, other.occurrence):
        return False
    return is_same_edit(*((each.removed or None, each.added or None) for each in (one, other)))


def _have_a_choice_in_common(one: Suspect, other: Suspect) -> bool:
    return len(one.old.edits) > 1 and any(are_one_edit(a, b) for a in one.old.edits for b in other.old.edits)


class _Bisection:
    def __init__(self, suspect: Suspect, is_likely: Callable[[Edit], bool]) -> None:
        self._suspect = suspect
        self._likely = [edit for edit in suspect.old.edits if is_likely(edit)]
        self._edits = list(dict.fromkeys([*self._likely, *suspect.old.edits]))
        self._arms: dict[frozenset[Edit], Arm] = {}
        self.now, self.undone = self._keeping(self._edits), self._keeping([])

    def run(self) -> Search[Verdict]:
        suspect, is_alone = self._suspect, len(self._edits) == 1
        if suspect.test.outcome == "missed":
            yield from fill({self.now: suspect.test.fewest_trials})
            if self.now.passes() == self.now.trials or (suspect.test.eval_set and self.now.rate > 0.5):
                return "passes"
        if suspect.at_the_ref.outcome == "failed":
            yield from fill({self.undone: 1})
            if not self.undone.passes():
                return (yield from self._undoing_each_alone())
        # With one edit this comparison is the only one, so it must be as strict as both would be.
        counts = yield from is_worse(self.now, self.undone, CONVINCING / 4 if is_alone else _WORTH_A_SEARCH)
        if counts is None:
            if 2 * self.now.passes() <= self.now.trials and (yield from is_broken(self.undone, _BROKEN, _FLAKY)):
                return (yield from self._undoing_each_alone())
            return "too_flaky"
        if is_alone:
            suspect.causes = [Cause(tuple(self._edits), *counts)]
        for odds in () if is_alone else _ODDS:
            suspect.causes = yield from self._confirmed((yield from self._candidates(odds)))
            # A second search is long, so it first takes more proof that there is anything to find.
            if suspect.causes or odds == _ODDS[-1] or not (yield from is_worse(self.now, self.undone)):
                break
        return "blamed" if suspect.causes else "too_flaky"

    def _undoing_each_alone(self) -> Search[Verdict]:
        """It fails with every edit undone. But the code may have changed with one of them, and need that one."""
        arms = {edit: self._keeping([each for each in self._edits if each != edit]) for edit in self._edits}
        yield from fill(dict.fromkeys(arms.values(), 1))
        for edit, arm in arms.items():
            if arm.passes() and (counts := (yield from is_worse(self.now, arm, CONVINCING / 4))):
                self._suspect.causes = [Cause((edit,), *counts)]
                return "blamed"
        return "not_the_prompt"

    def _keeping(self, kept: Sequence[Edit]) -> Arm:
        """The trials with these edits made, and the others undone."""
        if (key := frozenset(kept)) not in self._arms:
            undone = [edit for edit in self._edits if edit not in key]
            self._arms[key] = Arm(self._suspect.test.id, Undo(self._suspect.old, undone))
        return self._arms[key]

    def _fails(self, kept: Sequence[Edit], odds: float) -> Search[bool]:
        return is_broken(self._keeping(kept), *self._rates, odds)

    def _candidates(self, odds: float) -> Search[list[list[Edit]]]:
        """Sets of edits that each seem enough to break it, until it passes with all of them undone."""
        self._rates = min(self.now.rate, self.undone.rate * 0.8), self.undone.rate
        rest, found = self._edits, list[list[Edit]]()
        while rest and (not found or (yield from self._fails(rest, odds))):
            found.append((yield from self._smallest(rest, odds)))
            rest = [edit for edit in rest if edit not in found[-1]]
        return found

    def _smallest(self, pool: list[Edit], odds: float) -> Search[list[Edit]]:
        """The last edit of the shortest run that fails is needed. Any others that are needed come before it."""
        needed: list[Edit] = []
        while pool and not (needed and (yield from self._fails(needed, odds))):
            low, high = 1, len(pool)
            middle = sum(edit in self._likely for edit in pool)
            while low < high:
                middle = middle if low <= middle < high else (low + high) // 2
                if (yield from self._fails(needed + pool[:middle], odds)):
                    high = middle
                else:
                    low = middle + 1
            needed, pool = [pool[low - 1], *needed], pool[: low - 1]
        return needed

    def _confirmed(self, candidates: list[list[Edit]]) -> Search[list[Cause]]:
        """Among today's other edits: one that fails by itself may be made up for by another."""
        innocent = [edit for edit in self._edits if not any(edit in each for each in candidates)]
        causes = []
        for edits in candidates:
            proven = {}
            for edit in edits:
                others = [each for each in edits if each != edit]
                if counts := (yield from is_worse(self._keeping(innocent + edits), self._keeping(innocent + others))):
                    proven[edit] = counts
            if proven:
                causes.append(Cause(tuple(proven), *map(sum, zip(*proven.values(), strict=True))))
        return causes
