"""Results of checks: true or false, and able to say why."""

from __future__ import annotations

from collections import deque
from contextvars import ContextVar
from typing import TYPE_CHECKING

from trialrun._core.text import indented, printable, shorten

if TYPE_CHECKING:
    from trialrun._core.calls import Call

# pytest cuts any repr in an assertion to 240 characters.
_REPR_LIMIT = 200
# pytest puts only a check's repr in a failed assertion, and this is how the plugin finds the check behind it.
# Trials that overlap each set a list of their own.
recently_shown: ContextVar[deque[CheckResult]] = ContextVar("trialrun.checks", default=deque(maxlen=16))  # noqa: B039


class CheckResult:
    """The outcome of a check. It is truthy when the check held, and `reason` says what was found."""

    # For the report of a failure: the text that was checked, what was found in it, and the verdict that the run
    # record holds for this check.
    _text: str | None = None
    _found: str | None = None
    _verdict: Verdict | None = None

    def __init__(self, passed: bool, reason: str, *, _evidence: str = "") -> None:
        self.passed = passed
        self.reason = reason
        self._evidence = _evidence

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return printable(f"{self._headline()}\n{self._evidence}".rstrip())

    def __repr__(self) -> str:
        recently_shown.get().append(self)
        return self._brief()

    def _headline(self) -> str:
        return self.reason

    def _brief(self) -> str:
        return f"<{shorten(printable(' '.join(self._headline().split())), _REPR_LIMIT)}>"


class Verdict(CheckResult):
    """A judge's answer. `votes` holds each vote that was cast, True for PASS."""

    _text: str

    def __init__(
        self,
        passed: bool,
        reason: str,
        votes: tuple[bool, ...] = (),
        *,
        _criterion: str = "",
        _text: str = "",
        _wording: int = 1,
        _check: str = "judge",
        _call: Call | None = None,
    ) -> None:
        super().__init__(passed, reason, _evidence=f"Criterion: {_criterion}\n{quote('Judged text', _text)}")
        self.votes = votes or (passed,)
        self._criterion = _criterion
        # Which version of trialrun's instructions the judge had.
        self._wording = _wording
        self._text = _text
        # The function that reached it, and a call to the judge whose request quotes what was judged.
        self._check = _check
        self._call = _call

    def _headline(self) -> str:
        tally = f" ({self.votes.count(self.passed)} of {len(self.votes)} votes)" if len(self.votes) > 1 else ""
        return f"{'PASS' if self.passed else 'FAIL'}{tally}: {self.reason}"


def quote(label: str, text: str) -> str:
    return f"{label}:\n{indented(shorten(text, 2000) or '(empty)')}"


class _Explained(CheckResult):
    def _brief(self) -> str:
        return self._evidence

    def __str__(self) -> str:
        return printable(shorten(self.reason, 2000))


def explain_if_asserted(shown: str, reason: str) -> None:
    """For a falsy value that is no check, and whose repr, `shown`, does not say why it is falsy."""
    # pytest keeps only the two ends of a long repr.
    recently_shown.get().append(_Explained(False, reason, _evidence=shown[: _REPR_LIMIT // 2]))


def explain_assertion(message: str) -> list[str]:
    """The full account of each check that an assertion's message shows only in brief."""
    shown = [check for check in dict.fromkeys(recently_shown.get()) if check._brief() in message]
    recently_shown.get().clear()
    return [printable(check._evidence) if check._headline() in message else str(check) for check in shown]
