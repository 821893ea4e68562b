"""`--llm-budget`: one cap on what a whole run spends live, shared by the xdist workers of a host."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from trialrun._blocks.budget import ROUNDING, Charge, unpriced
from trialrun._core.errors import RunBudgetSpent
from trialrun._core.text import dollars

_DEAREST = "dearest call to "


class Hold(NamedTuple):
    """What a call in flight has set aside, in dollars."""

    held: float
    guessed: float


class Ledger:
    """With a `path`, the account is kept in that file. A worker that dies leaves its reservations standing."""

    def __init__(self, cap: float, *, share: float = 1.0, path: Path | None = None) -> None:
        self._flag = f"--llm-budget={cap:g}"
        self._whose = "" if share == 1 else f" this host's {dollars(cap * share)} of"
        self._cap = cap * share
        self._path = path
        self._account = {"spent": 0.0, "held": 0.0, "guessed": 0.0}
        self._lock = threading.Lock()

    def reserve(self, estimate: Charge, guess: float | None, *, cautious: bool) -> Hold:
        """`guess` is at the cost of a reply with no limit. Without it, calls that overlap would pass the cap together.

        Only a `cautious` call is put off by the guesses of calls in flight, and they never refuse one for good.
        """
        if estimate.usd is None:
            raise RunBudgetSpent(unpriced(estimate.model, self._flag))
        if not (estimate.usd or guess):
            return Hold(0.0, 0.0)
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
            hold = Hold(estimate.usd, account.get(_DEAREST + estimate.model, guess) if guess else 0.0)
            account["held"] += hold.held
            account["guessed"] += hold.guessed
            return hold

    def settle(self, hold: Hold, used: Charge | None) -> None:
        if any(hold) or (used and used.usd):
            # If that cannot be written the reservation stands, and the paid reply is still recorded.
            with suppress(RunBudgetSpent), self._open() as account:
                for name, amount in hold._asdict().items():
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
