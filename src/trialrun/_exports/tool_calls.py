"""Counting each tool call of a conversation once.

One call can show in a reply, in the history of every later request, and in a span of its own. Ids alone cannot tell
these from a new call: agents reuse them, some providers send none, and some frameworks invent their own.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

from trialrun._core.messages import Message, ToolCall
from trialrun._exports.records import ToolRun


@dataclass(eq=False)
class Asked:
    call: ToolCall
    # What the model was told.
    answer: Message | None = None
    run: ToolRun | None = None
    was_repeated: bool = False

    @property
    def outcome(self) -> ToolCall:
        call = self.call
        if self.run is not None:
            result = call.result if self.run.call.result is None else self.run.call.result
            call = replace(call, result=result, error=self.run.error or call.error)
        if self.answer is not None:
            error = call.error or (self.answer.text if self.answer._is_error else None)
            call = replace(call, result=self.answer.text, error=error, images=self.answer.images)
        return call


class ToolCalls:
    def __init__(self) -> None:
        self._by_name: defaultdict[str, list[Asked]] = defaultdict(list)
        self._by_id: defaultdict[str, list[Asked]] = defaultdict(list)

    def add(self, call: ToolCall) -> Asked:
        asked = Asked(call)
        self._by_name[call.name].append(asked)
        if call.id:
            self._by_id[call.id].append(asked)
        return asked

    def has_id(self, call_id: str) -> bool:
        return bool(self._by_id.get(call_id))

    def repeated_by(self, echo: ToolCall, taken: set[Asked]) -> Asked | None:
        """The known call that a request's history repeats. `taken` are those that it repeats elsewhere."""
        same_id = [each for each in reversed(self._by_id.get(echo.id, ())) if each not in taken]
        found = next((each for each in same_id if each.call == echo), None)
        if found is None:
            # An application may mend a call's arguments, or give it an id, before it first sends it back.
            free = [each for each in reversed(self._by_name.get(echo.name, ())) if each not in taken]
            found = next(
                (
                    each
                    for each in free
                    if each.call == echo and not (each.call.id and echo.id and (each.was_repeated or same_id))
                ),
                None,
            ) or next((each for each in same_id if each.call.name == echo.name and not each.was_repeated), None)
        if found is not None:
            found.was_repeated = True
            taken.add(found)
            if echo.id and found not in self._by_id[echo.id]:
                self._by_id[echo.id].append(found)
        return found

    def answered_by(self, result: Message, latest: list[Asked]) -> Asked | None:
        """For a result whose request does not repeat the call, as when the provider keeps the history.

        `latest` are the calls of the reply before it.
        """
        for each in (*latest, *reversed(self._by_id.get(result.tool_call_id, ()))):
            has_ids = each.call.id and result.tool_call_id
            if each.answer is None and (
                each.call.id == result.tool_call_id if has_ids else result._tool_name in ("", each.call.name)
            ):
                return each
        return None

    def run_by(self, run: ToolRun) -> Asked | None:
        call = run.call
        same_id = [each for each in self._by_id.get(call.id, ()) if each.call._goes_by(call.name)]
        known = same_id or self._by_name.get(call.name, [])
        # A framework, its MCP client and the server may each record the same run, one inside the other.
        for each in known if run.parent_id and (same_id or not call.id) else ():
            if each.run is not None and each.run.span_id == run.parent_id and each.run.call == call:
                return each
        waiting = [each for each in known if each.run is None]
        # One that the model has had its answer to ran before, unless the export's times are too coarse to tell.
        unanswered = [each for each in waiting if each.answer is None]
        for each in (*unanswered, *reversed(waiting)):
            if each.call == call:
                return each
        # The arguments that a tool ran with may have been converted, or given defaults.
        for each in (*unanswered, *(reversed(waiting) if same_id or not call.args else ())):
            if same_id or not (call.id and each.call.id) or _agree(each.call, call):
                return each
        # A tool that was tried again has several spans.
        last = next(reversed(known), None)
        if last is None or last.run is None or last.run.call != call or (call.id and not same_id):
            return None
        return last if last.answer is None and (same_id or last.run.error) else None


def _agree(asked: ToolCall, ran: ToolCall) -> bool:
    return all(ran.args.get(name, value) == value for name, value in asked.args.items())
