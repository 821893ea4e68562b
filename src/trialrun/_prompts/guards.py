"""Guards: checks that run on a prompt's input before any call is paid for, or on its output."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from trialrun._core.checks import CheckResult
from trialrun._core.errors import GuardError, TrialrunError, UsageError
from trialrun._core.text import printable, shorten
from trialrun._runtime.awaiting import resolve


@dataclass(frozen=True)
class Guard:
    """What the validators and the built-in guards return, for `guard` to put on a prompt."""

    _check: Callable[[Any], object]
    _on_input: bool
    _argument: str | None = None
    _given_name: str | None = None
    _keeps_secrets: bool = False

    async def _apply(self, value: Any, where: str, *, quote: bool = False) -> Any:
        """The value to go on with. With `quote`, a refusal shows the value."""
        try:
            answer = await resolve(self._check(value))
        except GuardError as error:
            error.guard_name, error._on_input = error.guard_name or self._name, self._on_input
            raise
        except TrialrunError:
            raise
        except (ValueError, AssertionError) as error:
            raise self._refusal(value, where, str(error), quote) from error
        if answer is False or (isinstance(answer, CheckResult) and not answer):
            raise self._refusal(value, where, "" if answer is False else answer.reason, quote)
        if answer is None or answer is True or answer is value or isinstance(answer, CheckResult):
            return value
        if isinstance(answer, str if isinstance(value, str) else type(value)):
            return answer
        raise UsageError(
            f"The guard {self._name} returned {shorten(repr(answer), 80)} for {where}. Return True or None to let it "
            f"through, False to refuse it, or another {type(value).__name__} to replace it."
        )

    @property
    def _name(self) -> str:
        return self._given_name or str(getattr(self._check, "__name__", type(self._check).__name__))

    def _refusal(self, value: object, where: str, why: str, quote: bool) -> GuardError:
        # A refused value may be the very secret that a guard is there to keep in, and errors get logged.
        shown = f" It was {shorten(repr(value), 300)}." if quote else ""
        said = f": {why.rstrip('.')}" if why else ""
        error = GuardError(printable(f"The guard {self._name} refused {where}{said}.{shown}"), guard_name=self._name)
        error._on_input = self._on_input
        return error


class _ChecksInput(Protocol):
    def check_input(self, text: str, /) -> object: ...


class _ChecksOutput(Protocol):
    def check_output(self, result: Any, /) -> object: ...


GuardLike = Guard | _ChecksInput | _ChecksOutput


def input_validator(check: Callable[[str], object], *, argument: str | None = None) -> Guard:
    """A guard on the text of each argument that goes into the template, or of the one named.

    `check` may be async. It refuses by returning False or a failed check, or by raising `GuardError`, `ValueError` or
    `AssertionError`. It may return other text to be used instead.
    """
    return Guard(_callable(check), True, argument)


def output_validator(check: Callable[[Any], object]) -> Guard:
    """A guard on the parsed result. `check` answers as for `input_validator`."""
    return Guard(_callable(check), False)


def as_guards(given: Iterable[object]) -> tuple[Guard, ...]:
    return tuple(guard for each in given for guard in ([each] if isinstance(each, Guard) else _from_methods(each)))


def _from_methods(holder: object) -> list[Guard]:
    """A guard may also be an object with `check_input`, `check_output` or both."""
    methods = [(getattr(holder, name, None), name == "check_input") for name in ("check_input", "check_output")]
    guards = [Guard(method, on_input, None, type(holder).__name__) for method, on_input in methods if callable(method)]
    if guards and not isinstance(holder, type):
        return guards
    name = getattr(holder, "__name__", repr(holder))
    if guards or getattr(holder, "__module__", "").startswith("trialrun._prompts"):
        raise UsageError(f"{name} is not a guard until it is called. Write {name}(...).")
    raise UsageError(f"{name} is not a guard. Write input_validator({name}) or output_validator({name}).")


def _callable(check: Callable[[Any], object]) -> Callable[[Any], object]:
    if not callable(check):
        raise UsageError(f"A validator is a function, but got {check!r}.")
    return check
