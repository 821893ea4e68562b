"""The run budget stage: `--llm-budget` caps what a whole run spends live, and a host's xdist workers share it."""

from __future__ import annotations

import functools
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from trialrun._core.errors import RunBudgetSpent
from trialrun._core.text import dollars
from trialrun._core.usage import Charge, Usage
from trialrun._pipeline.attempt import Attempt, Proceed
from trialrun._pipeline.budget import ROUNDING, estimate, output_limit, price, settle_at_the_end, unpriced
from trialrun._runtime.awaiting import pause
from trialrun._runtime.clock import monotonic

if TYPE_CHECKING:
    from trialrun._runtime.interfaces import RunBudget, Settle

# In tokens: what a reply with no limit is taken to need, until the model has given one.
_UNLIMITED_REPLY = 4096
# A worker that dies never gives back what it held.
_PATIENCE_SECONDS = 300
_DEAREST = "dearest call to "


async def run_budget(attempt: Attempt, proceed: Proceed) -> Attempt:
    if attempt.context.run_budget is not None and attempt.call.model:
        ledger = attempt.context.run_budget
        attempt.corrections.append(settle_at_the_end(attempt, _correctable(await _reserve(attempt, ledger), ledger)))
    return await proceed(attempt)


def _correctable(settle: Settle, ledger: RunBudget) -> Settle:
    """A second call charges only what the first did not."""
    charged: list[float] = []

    def settle_or_correct(used: Charge | None) -> None:
        if not charged:
            settle(used)
        elif used is not None and used.usd:
            ledger.reserve(used._replace(usd=0.0), None, cautious=False)(used._replace(usd=used.usd - charged[-1]))
        charged.append(used.usd or 0.0 if used else 0.0)

    return settle_or_correct


async def _reserve(attempt: Attempt, ledger: RunBudget) -> Settle:
    """It waits while calls in flight hold what this one needs, as they mostly use far less than they hold."""
    expected = estimate(attempt, priced=True)
    is_unlimited = attempt.call._kind == "chat" and not output_limit(attempt)
    guess = price(attempt, Usage(0, _UNLIMITED_REPLY)) if is_unlimited else None
    # A stream that this trial has open cannot end while it waits.
    cautious = attempt.context.journal is None or not attempt.context.journal.pending
    deadline = monotonic() + _PATIENCE_SECONDS
    while attempt.may_be_held and monotonic() < deadline:
        try:
            return ledger.reserve(expected, guess, cautious=cautious)
        except RunBudgetSpent as refusal:
            if not refusal._for_now:
                raise
        try:
            await pause(0.05)
        except BaseException as error:
            attempt.give_up(error)
            raise
    return ledger.reserve(expected, guess, cautious=False)


class Ledger:
    """With a `path`, the account is kept in that file. A worker that dies leaves its reservations standing."""

    def __init__(self, cap: float, *, share: float = 1.0, path: Path | None = None) -> None:
        self._flag = f"--llm-budget={cap:g}"
        self._whose = "" if share == 1 else f" this host's {dollars(cap * share)} of"
        self._cap = cap * share
        self._path = path
        self._account = {"spent": 0.0, "held": 0.0, "guessed": 0.0}
        self._lock = threading.Lock()

    def reserve(self, estimate: Charge, guess: float | None, *, cautious: bool) -> Settle:
        """`guess` is at the cost of a reply with no limit. Without it, calls that overlap would pass the cap together.

        Only a `cautious` call is put off by the guesses of calls in flight, and they never refuse one for good.
        """
        if estimate.usd is None:
            raise RunBudgetSpent(unpriced(estimate.model, self._flag))
        if not (estimate.usd or guess):
            return functools.partial(self._settle, {})
        with self._open() as account:
            held = account["held"] + (account["guessed"] if cautious else 0.0)
            if account["spent"] + held + estimate.usd > self._cap + ROUNDING:
                holding = f", calls in flight hold {dollars(held)}" if held else ""
                refusal = RunBudgetSpent(
                    f"A call to {estimate.model} would pass{self._whose} {self._flag}: {dollars(account['spent'])} "
                    f"spent{holding}, and it needs at least {dollars(estimate.usd)}. "
                    "Raise the budget, or select fewer tests."
                )
                refusal._for_now = account["spent"] + estimate.usd <= self._cap + ROUNDING
                raise refusal
            hold = {"held": estimate.usd, "guessed": account.get(_DEAREST + estimate.model, guess) if guess else 0.0}
            for name, amount in hold.items():
                account[name] += amount
            return functools.partial(self._settle, hold)

    def _settle(self, hold: dict[str, float], used: Charge | None) -> None:
        if hold or (used and used.usd):
            # If that cannot be written the reservation stands, and the paid reply is still recorded.
            with suppress(RunBudgetSpent), self._open() as account:
                for name, amount in hold.items():
                    account[name] = max(round(account[name] - amount, 12), 0.0)
                if used and used.usd:
                    account["spent"] += used.usd
                    account[_DEAREST + used.model] = max(account.get(_DEAREST + used.model, 0.0), used.usd)

    @contextmanager
    def _open(self) -> Iterator[dict[str, float]]:
        with self._lock:
            if self._path is None:
                yield self._account
                return
            from filelock import FileLock

            try:
                with FileLock(self._path.with_suffix(".lock")):
                    account = json.loads(self._path.read_bytes()) if self._path.exists() else dict(self._account)
                    yield account
                    fresh = self._path.with_suffix(".new")
                    fresh.write_text(json.dumps(account), encoding="utf-8")
                    fresh.replace(self._path)
            except OSError as error:
                raise RunBudgetSpent(
                    f"Cannot keep the account of {self._flag} in {self._path.parent}: {error.strerror or error}. "
                    "Free some space there, or run without -n."
                ) from None
