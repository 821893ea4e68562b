"""Which instructions of a prompt can be removed with no test noticing."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median_low

from trialrun._core.text import plural
from trialrun._experiments.evidence import Arm, UnmeasuredError, fill, is_broken, is_worse
from trialrun._experiments.instructions import Instruction, Prompt, Removal, prompts_of
from trialrun._experiments.rounds import Result, Search, Unchanged
from trialrun._experiments.sentences import words_of
from trialrun._experiments.survey import Price, Surveyed, by_set, fails_a_gate, total_price

# A skill or a later prompt may not be reached in every trial.
_TRIES_TO_REACH = 3
# Without the instruction: the trial that failed, a repeat, and those of the comparison. The control's are shared.
_TRIALS_TO_CONFIRM, _CONTROL_TRIALS = 6, 4
# With nothing removed, a test that passes nearer the first rate than the second could not show a fall.
_UNFIT, _FIT = 0.3, 0.8
_NOT_REACHED = Result("error", f"It did not send the instruction in {_TRIES_TO_REACH} trials.")


class Mutate:
    def __init__(self, tests: Sequence[Surveyed]) -> None:
        self.prompts = prompts_of(tests)
        self.instructions = [each for prompt in self.prompts for each in prompt.instructions]
        self._tests = {test.id: test for test in tests}
        self._tests_with = Counter(word for test in tests for word in test.words)
        self._failing_live: dict[str, Result] = {}
        self._sets = by_set(tests)
        self._red = {group for group, cases in self._sets.items() if fails_a_gate(cases, {})}

    def estimate(self) -> tuple[Price, Price]:
        """At best and at worst, short of noise: an instruction has its guards first, last or not at all."""
        needed = {group: self._cases_needed(cases) for group, cases in self._sets.items()}
        least, most, controls = [], [], dict[str, Price]()
        for tests in filter(None, map(self._guards_to_try, self.instructions)):
            every_test = total_price(test.price for test in tests)
            least.append(min(every_test, tests[0].price.times(_TRIALS_TO_CONFIRM), key=lambda price: price.calls))
            guards = tests[: max(needed[test.eval_set] if test.eval_set else 1 for test in tests)]
            most += [every_test, *(test.price.times(_TRIALS_TO_CONFIRM - 1) for test in guards)]
            controls |= {test.id: test.price.times(_CONTROL_TRIALS) for test in guards}
        return total_price(least), total_price([*most, *controls.values()])

    @staticmethod
    def _cases_needed(cases: list[Surveyed]) -> int:
        """How many have to fail for their set to."""
        ids = [case.id for case in cases if case.outcome == "passed"]
        return bisect_left(range(len(ids)), True, key=lambda count: fails_a_gate(cases, dict.fromkeys(ids[:count], 0)))

    def searches(self) -> Iterator[Search[None]]:
        return (self._settle(prompt, each) for prompt in self.prompts for each in prompt.instructions)

    def progress(self) -> str:
        settled = sum(each.is_settled for each in self.instructions)
        return f"{settled} of {plural(len(self.instructions), 'instruction')} done"

    def _guards_to_try(self, instruction: Instruction) -> list[Surveyed]:
        """The likeliest first: those whose questions and replies share the rarest words with it."""
        words = words_of(instruction.text)

        def promise(test: Surveyed) -> tuple[float, bool, float]:
            shared = sum(1 / self._tests_with[word] for word in sorted(words & test.words))
            return -shared, test.eval_set is not None, test.price.calls

        senders = (self._tests[test] for test in instruction.wordings)
        fit = (test for test in senders if test.outcome == "passed" and test.eval_set not in self._red)
        return sorted((test for test in fit if not test.cannot_fail), key=promise)

    def _settle(self, prompt: Prompt, instruction: Instruction) -> Search[None]:
        lowered: dict[str, float] = {}
        for test in self._guards_to_try(instruction):
            removed = Arm(test.id, Removal(prompt, instruction, test.id))
            try:
                if not (yield from self._fails_without(removed)):
                    continue
            except UnmeasuredError as error:
                instruction.problems[test.id] = error.result
                continue
            instruction.broken.append(test.id)
            lowered[test.id] = median_low(result.score for result in removed.results)
            if (group := test.eval_set) is None or fails_a_gate(self._sets[group], lowered):
                same = [each for each in instruction.broken if self._tests[each].eval_set == group]
                instruction.outcome, instruction.broken, instruction.problems = "guarded", same, {}
                break
        else:
            # One that fails, or has no recording, may well guard it once that is mended.
            unfit = (self._tests[test] for test in instruction.wordings)
            instruction.problems |= {test.id: why for test in unfit if (why := self._why_unfit(test)) is not None}
            instruction.outcome = "unmeasured" if instruction.problems else "unguarded"
        instruction.is_settled = True

    def _why_unfit(self, test: Surveyed) -> Result | None:
        if test.outcome == "missed":
            return Result("error", "It is not recorded. Run pytest first.")
        if test.eval_set in self._red or (test.outcome == "failed" and test.eval_set is None):
            return Result("error", f"{'Its set' if test.eval_set else 'It'} fails with the instruction in place.")
        return Result("error", test.reason) if test.outcome == "error" else None

    def _fails_without(self, removed: Arm) -> Search[bool]:
        test = removed.test
        if test not in self._failing_live:
            if not (yield from _seems_to_fail(removed)):
                return False
            # Every instruction gets the same draws of the control, so they are paid for once.
            yield from fill({(control := Arm(test, Unchanged())): _CONTROL_TRIALS})
            if not (yield from is_broken(control, _UNFIT, _FIT)):
                return (yield from is_worse(removed, Arm(test, Unchanged()))) is not None
            counts = f"{control.passes()} of {control.trials} live trials pass"
            self._failing_live[test] = Result(
                "error", f"It passes on its recording, but {counts} with nothing removed."
            )
        raise UnmeasuredError(test, self._failing_live[test])


def _seems_to_fail(removed: Arm) -> Search[bool]:
    """A failure is noise if the next two trials pass. That is far cheaper to find out than by comparing."""
    while not (removed.results and removed.results[-1].was_changed):
        if removed.trials == _TRIES_TO_REACH:
            raise UnmeasuredError(removed.test, _NOT_REACHED)
        yield from fill({removed: removed.trials + 1})
    first = removed.trials - 1
    while (failures := removed.trials - first - removed.passes(first)) == 1 and removed.passes(first) < 2:
        yield from fill({removed: removed.trials + 1})
    return failures == 2
