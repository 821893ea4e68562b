"""One call's dealings with every budget over it: an estimate is reserved before, and real usage charged after."""

from __future__ import annotations

import functools
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from trialrun._blocks.budget import Budget, Charge
from trialrun._core.calls import Call
from trialrun._core.errors import BudgetExceeded, RunBudgetSpent, UnpricedError
from trialrun._core.jsonish import JsonObject, as_count, as_object, to_json
from trialrun._core.usage import Usage, estimate_tokens
from trialrun._runtime.config import settings
from trialrun._runtime.journal import current_journal, record_error
from trialrun._runtime.scopes import open_scopes

_OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "num_predict")
# An image or a file is billed by what it shows, which is far less than the length of its encoding.
_ENCODED = re.compile(r"[A-Za-z0-9+/_-]{2000,}")
_TOKENS_PER_ATTACHMENT = 1500
# In tokens: what a reply with no limit is taken to need, until the model has given one.
_UNLIMITED_REPLY = 4096
# A worker that dies never gives back what it held.
_PATIENCE_SECONDS = 300


def budgets_in_force() -> list[Budget]:
    journal = current_journal.get()
    marked = [journal.budget] if journal is not None and isinstance(journal.budget, Budget) else []
    return [*marked, *open_scopes(Budget)]


class Meter:
    """`price` gives the cost of a usage on this call's model, or None when that is unknown."""

    def __init__(self, call: Call, body: JsonObject, price: Callable[[Usage], float | None]) -> None:
        self._call = call
        self._body = body
        self._price = price
        self._is_in_ledger = False
        self._budgets = budgets_in_force() if call.model and call._role == "subject" else []
        self._holders: list[Callable[[Charge | None], None]] = []

    def reserve(self) -> None:
        """Before a call is answered from anywhere, so that a replay is refused just where the live run was."""
        if not self._budgets:
            return
        estimate = self._estimate(priced=any("usd" in budget._limits for budget in self._budgets))
        for budget in self._budgets:
            try:
                budget._reserve(estimate)
            except BudgetExceeded as error:
                self.cancel()
                raise record_error(error) if isinstance(error, UnpricedError) else error from None
            self._holders.append(functools.partial(budget._settle, estimate))

    def waits_for_room(self) -> Iterator[float]:
        """Pauses to take while calls in flight hold what this one needs. They mostly use far less than they hold."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        # A stream that this trial has open cannot end while it waits.
        journal = current_journal.get()
        cautious = journal is None or not journal.loose_ends
        while (refusal := self._try_ledger(cautious=cautious)) and refusal._for_now and time.monotonic() < deadline:
            yield 0.05

    def reserve_live(self) -> None:
        if (refusal := self._try_ledger(cautious=False)) is not None:
            raise record_error(refusal)

    def _try_ledger(self, *, cautious: bool) -> RunBudgetSpent | None:
        if (ledger := settings().ledger) is None or not self._call.model or self._is_in_ledger:
            return None
        estimate = self._estimate(priced=True)
        is_unlimited = self._call._kind == "chat" and not self._output_limit()
        guess = self._price(Usage(0, _UNLIMITED_REPLY)) if is_unlimited else None
        try:
            hold = ledger.reserve(estimate, guess, cautious=cautious)
        except RunBudgetSpent as error:
            return error.with_traceback(None)
        self._is_in_ledger = True
        self._holders.append(functools.partial(ledger.settle, hold))
        return None

    def charge(self) -> None:
        if self._holders:
            self._settle(self._used())

    def cancel(self) -> None:
        self._settle(None)

    def _settle(self, used: Charge | None) -> None:
        holders, self._holders = self._holders, []
        for settle in holders:
            settle(used)

    def _estimate(self, *, priced: bool) -> Charge:
        usage = Usage(self._input_tokens(), self._output_limit())
        return self._charge(usage, self._price(usage) if priced else 0.0)

    def _used(self) -> Charge:
        call, usage = self._call, self._call.usage
        if call.error is not None and not call._abandoned:
            return self._charge(Usage(), 0.0)
        if not usage.input_tokens:
            # A stream may report no usage, and counting it as nothing would let a loop of them run for ever.
            written = call.reply.text + call.reply.reasoning + "".join(map(repr, call.reply.tool_calls))
            usage = Usage(self._input_tokens(), self._output_limit() if call._abandoned else estimate_tokens(written))
        return self._charge(usage, self._price(usage) if call.cost is None else call.cost)

    def _charge(self, usage: Usage, usd: float | None) -> Charge:
        charge = Charge(usage.input_tokens + usage.output_tokens, usd)
        return replace(charge, agent=self._call._agent, model=self._call.model)

    def _input_tokens(self) -> int:
        call = self._call
        if call._kind == "opaque":
            parts: list[object] = [self._body]
        else:
            parts = [vars(tool) for tool in call.tools]
            for message in call.messages:
                parts += [message.text, *map(repr, message.tool_calls), *message._attachments]
        text, attachments = _ENCODED.subn("", to_json(parts))
        return estimate_tokens(text) + attachments * _TOKENS_PER_ATTACHMENT

    def _output_limit(self) -> int:
        body = self._body
        fields = body | as_object(body.get("generationConfig")) | as_object(body.get("options"))
        replies = as_count(fields.get("n")) or as_count(fields.get("candidateCount")) or 1
        return replies * max(as_count(fields.get(name)) for name in _OUTPUT_LIMITS)
