"""`--llm-budget`: one cap on what a whole run spends live, shared by the xdist workers of a host."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trialrun._core.errors import RunBudgetSpent
from trialrun._core.text import dollars
from trialrun._tap.spending.budget import ROUNDING, Charge, unpriced


class Ledger:
    """With a `path`, the account is kept in that file. A worker that dies leaves its reservations standing."""

    def __init__(self, cap: float, *, share: float = 1.0, path: Path | None = None) -> None:
        self._flag = f"--llm-budget={cap:g}"
        self._whose = "" if share == 1 else f" this host's {dollars(cap * share)} of"
        self._cap = cap * share
        self._path = path
        self._account = {"spent": 0.0, "held": 0.0}
        self._lock = threading.Lock()

    def reserve(self, estimate: Charge, held: Charge) -> None:
        """The call must have room for `estimate`. Others then find `held` taken, until `settle`."""
        if estimate.usd is None:
            raise RunBudgetSpent(unpriced(estimate.model, self._flag))
        if not held.usd:
            return
        with self._open() as account:
            if account["spent"] + account["held"] + estimate.usd > self._cap + ROUNDING:
                holding = f", calls in flight hold {dollars(account['held'])}" if account["held"] else ""
                refusal = RunBudgetSpent(
                    f"A call to {estimate.model} would pass{self._whose} {self._flag}: {dollars(account['spent'])} "
                    f"spent{holding}, and it needs at least {dollars(estimate.usd)}. "
                    "Raise the budget, or select fewer tests."
                )
                refusal._for_now = account["spent"] + estimate.usd <= self._cap + ROUNDING
                raise refusal
            account["held"] += held.usd or 0.0

    def settle(self, held: Charge, used: Charge | None) -> None:
        if held.usd or (used and used.usd):
            # If that cannot be written the reservation stands, and the paid reply is still recorded.
            with suppress(RunBudgetSpent), self._open() as account:
                account["held"] = max(round(account["held"] - (held.usd or 0.0), 12), 0.0)
                account["spent"] += (used and used.usd) or 0.0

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
