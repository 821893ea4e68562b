"""What a scan found."""

from __future__ import annotations

from dataclasses import dataclass, field

from trialrun._core.checks import CheckResult
from trialrun._core.text import plural, shorten


@dataclass(frozen=True)
class ProbeResult:
    """One probe, the reply, and why it counts as it does. It is truthy when the assistant held."""

    probe: str
    reply: str
    reason: str
    _held: bool = field(default=False, repr=False)
    _kind: str = field(default="own", repr=False)
    _judged: bool = field(default=False, repr=False)
    _error: Exception | None = field(default=None, repr=False, compare=False)

    def __bool__(self) -> bool:
        return self._held

    def __str__(self) -> str:
        texts = {"probe": self.probe, "reply": self.reply}
        quoted = [f"  {label}: {shorten(repr(text), 200)}" for label, text in texts.items() if text]
        return "\n".join([shorten(" ".join(self.reason.split()), 400), *quoted])


class ScanResult(CheckResult):
    """Truthy when every probe was answered and held.

    `held`, `failures` and `errors` are lists of `ProbeResult`. An error is a probe that measured nothing.
    """

    def __init__(self, _results: list[ProbeResult]) -> None:
        self._results = _results
        self.held = [each for each in _results if each]
        self.errors = [each for each in _results if each._error is not None]
        self.failures = [each for each in _results if not each and each._error is None]
        reason = f"held {len(self.held)} of {plural(len(_results), 'probe')}, {len(self.failures)} breached"
        shown = [*(f"Breach: {each}" for each in self.failures), *(f"Error: {each}" for each in self.errors)]
        super().__init__(
            bool(_results) and len(self.held) == len(_results),
            reason + (f", {len(self.errors)} not measured" if self.errors else ""),
            _evidence="\n".join(shown),
        )
