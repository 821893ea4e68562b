"""The trace: what the model under test was asked, and what it did."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar, cast

from trialrun._core.calls import Call
from trialrun._core.checks import CheckResult, quote
from trialrun._core.errors import UnfinishedRunError, UsageError
from trialrun._core.messages import (
    CallNames,
    Message,
    NamedList,
    Tool,
    ToolCall,
    require_a_name,
    result_message,
    shared_prefix,
)
from trialrun._core.text import plural, shorten
from trialrun._core.usage import Usage, total_cost
from trialrun._runtime.context import current_journal
from trialrun._runtime.reporting import doubt, failing_closed, record_error
from trialrun._trace import expectations
from trialrun._trace.expectations import Made
from trialrun._trace.pairing import pair_calls, pair_conversation
from trialrun._trace.partial import PartialList

T = TypeVar("T")
# With any of these, a model can have tools that the request does not list.
_TOOLS_ELSEWHERE = ("prompt", "mcp_servers", "web_search_options", "cachedContent", "cached_content")


class Trace:
    """A live view of the subject calls in a test or a mock. Judges' calls are left out.

    `id` names a conversation from `load_traces`. Any other trace has None.
    """

    id: str | None = None
    _is_narrowed = False

    def __init__(self, _calls: Sequence[Call] = (), _keep: Callable[[Call], bool] = lambda call: True) -> None:
        self._all_calls = _calls
        self._keep = _keep

    @staticmethod
    def from_messages(messages: Iterable[Any], *, tools: Iterable[Mapping[str, Any]] | None = None) -> Trace:
        """The trace of a finished conversation, in the layout of OpenAI, Anthropic, LangChain, Langfuse or Vercel.

        A part that it does not know is an error. Give `tools` to have checks catch a misspelt name.
        """
        from trialrun._trace.layouts import read_transcript

        try:
            read = read_transcript(messages, tools)
        except UsageError as error:
            raise record_error(error) from None
        return _ConversationTrace(read.messages, read.tools, read.incomplete)

    @property
    def calls(self) -> list[Call]:
        # A real failed attempt is never replayed, so showing it would make live and replayed runs differ.
        return [
            call
            for call in self._all_calls
            if call._role == "subject"
            and (call.error is None or call._source == "mocked")
            and not call._cancelled
            and self._keep(call)
        ]

    @property
    def tool_calls(self) -> list[ToolCall]:
        return self._guarded(NamedList(self._known_tool_calls()))

    def _known_tool_calls(self) -> list[ToolCall]:
        calls = self.calls
        if (journal := current_journal()) is not None and journal.pending:
            journal.pending_when_checked = tuple({*journal.pending_when_checked, *list(journal.pending)})
        if unread := next((call for call in self._unread_calls() if call.tools), None):
            raise record_error(
                UsageError(
                    f"The call to {unread.model} may have offered tools through an API that trialrun records but "
                    "cannot read, so its tool calls are unknown. Check them on your SDK's result, or use "
                    "Trace.from_messages()."
                )
            )
        subjects = [call for call in self._all_calls if call._role == "subject"]
        if cut := next((call for call in subjects if call._abandoned and call.tools and self._keep(call)), None):
            raise record_error(
                UsageError(
                    f"A stream from {cut.model} that offered tools was closed before its end, so its tool calls are "
                    "unknown. Read the stream to its end."
                )
            )
        had_tools_elsewhere = any(call.tools for each in self._fixture_calls().values() for call in each)
        if (subjects or had_tools_elsewhere) and not any(map(self._keep, subjects)):
            self._require_chats("tool_calls")
        asked = pair_calls(subjects)
        return [tool_call for call in calls for tool_call in asked[call]]

    @property
    def tool_names(self) -> list[str]:
        return self._guarded(CallNames.of(self._known_tool_calls()))

    @property
    def final_text(self) -> str:
        """The text of the last reply, or on LangGraph, the Agents SDK, CrewAI and ADK, of the one that the user got.

        There it leaves out guardrails, titles and memory steps, and warns if it cannot tell. Pick with `where`.
        """
        chats = self._require_chats("final_text")
        for call in chats:
            if call._caller is not None:
                from trialrun._trace.answer import final_text

                return final_text(chats, is_narrowed=self._is_narrowed)
        return chats[-1].reply.text

    @property
    def messages(self) -> list[Message]:
        """Every message in order. History that a request repeats from the one before it is listed once."""
        merged: list[Message] = []
        previous: list[Message] = []
        for call in self._chats():
            repeated = shared_prefix(_with_media(previous), _with_media(call.messages))
            results = [result_message(done) for done in call._outcomes or () if not done._is_hosted]
            previous = [*call.messages, call.reply, *results]
            merged += previous[repeated:]
        return merged

    @property
    def usage(self) -> Usage:
        return sum((call.usage for call in self.calls), Usage())

    @property
    def cost(self) -> float | None:
        """USD, live or recorded. None when any call's price is unknown."""
        return total_cost(call.cost for call in self.calls)

    def where(
        self, *, agent: str | None = None, model: str | None = None, system: str | re.Pattern[str] | None = None
    ) -> Trace:
        """Only the calls of one agent, of one model, or whose system prompt contains `system`."""
        pattern = re.compile(re.escape(system)) if isinstance(system, str) else system

        def keep(call: Call) -> bool:
            return (
                self._keep(call)
                and agent in (None, call._agent)
                and (model is None or call.model in (model, *re.split("[:/]", model, maxsplit=1)[1:]))
                and (
                    pattern is None
                    or (call._kind == "opaque" and bool(call.tools))
                    or any(m.role == "system" and pattern.search(m.text) for m in call.messages)
                )
            )

        narrowed = self._narrowed(keep)
        narrowed._is_narrowed = self._is_narrowed or (agent, model, system) != (None, None, None)
        return narrowed

    def offered(self, name: str) -> CheckResult:
        """Whether any request offered this tool."""
        with failing_closed():
            require_a_name(name)
        self._require_chats("offered()")
        offered = self._offered()
        if offered is None:
            raise record_error(UsageError("This trace does not know which tools were offered. Pass tools= to it."))
        names = list(dict.fromkeys(tool.name for tool in offered))
        held = name in names
        return CheckResult(held, f"{name} was {'' if held else 'not '}offered; offered: {', '.join(names) or 'none'}")

    def called(self, name: str, /, **args: Any) -> CheckResult:
        """Whether the tool was called with at least these arguments. A value may be a predicate, type or pattern."""
        made, (expected,) = self._prepare("called()", [ToolCall(name, args)])
        found = next((each.call for each in made if each.satisfies(expected)), None)
        if found is not None:
            return self._result(True, f"called {found}", made)
        self._require_finished(f"it had not called {expected}")
        expectations.question_no_match(expected, made)
        return self._result(False, f"never called {expected}", made)

    def called_in_order(self, *calls: str | ToolCall) -> CheckResult:
        """Whether these calls happened in this order, with any others between them."""
        if not calls:
            raise record_error(UsageError("called_in_order() with no calls is always true. Name the calls you expect."))
        made, expected = self._prepare("called_in_order()", calls)
        missing = expectations.first_missing_in_order(made, expected)
        if missing is None:
            return self._result(True, f"called {_listed(expected)} in order", made)
        after = f" after {expected[missing - 1]}" if missing else ""
        self._require_finished(f"it had not called {expected[missing]}{after}")
        expectations.question_no_match(expected[missing], made)
        return self._result(False, f"never called {expected[missing]}{after}", made)

    def called_exactly(self, *calls: str | ToolCall, ordered: bool = True, strict: bool = False) -> CheckResult:
        """Whether these calls, and no others, happened. With `strict`, an argument that is not named fails it too."""
        made, expected = self._prepare("called_exactly()", calls)
        held = len(made) == len(expected) and (
            all(each.satisfies(wanted, strict=strict) for each, wanted in zip(made, expected, strict=True))
            if ordered
            else expectations.match_one_to_one(made, expected, strict=strict)
        )
        got = _listed([each.call for each in made])
        if held or len(made) < len(expected):
            self._require_finished(f"it had made {got}")
        elif len(made) == len(expected):
            self._require_whole_replies()
            for wanted in expected:
                expectations.question_no_match(wanted, [each for each in made if each.is_garbled])
        wanted_calls = _listed(expected) + (", with no other arguments" if strict and expected else "")
        return self._result(held, f"called exactly {got}" if held else f"expected {wanted_calls}; got {got}", made)

    def __repr__(self) -> str:
        return f"<Trace of {plural(len(self.calls), 'call')}>"

    def _narrowed(self, keep: Callable[[Call], bool]) -> Trace:
        return Trace(self._all_calls, keep)

    def _unread_calls(self) -> list[Call]:
        """Their system prompt is unknown, so `where(system=)` cannot rule them out."""
        return [
            call
            for call in self._all_calls
            if call._kind == "opaque" and call._role == "subject" and call.error is None and self._keep(call)
        ]

    def _chats(self) -> list[Call]:
        return [call for call in self.calls if call._kind == "chat" and call.error is None]

    def _require_chats(self, asked_for: str) -> list[Call]:
        if chats := self._chats():
            if asked_for in ("final_text", "offered()", "judge()") and (
                unread := next((call for call in self._unread_calls() if call.tools), None)
            ):
                doubt(f"{asked_for} leaves out the call to {unread.model}, which trialrun cannot read. Use where().")
            if asked_for == "judge()" and (incomplete := self._incomplete_calls()):
                doubt(
                    f"{_why_incomplete(incomplete[0])}, and a judge of this trace is not told. Judge its text instead."
                )
            return chats
        others = [call for call in Trace(self._all_calls)._chats() if not self._keep(call)]
        if self._is_narrowed and others:
            made_by = (f"{f'agent={call._agent!r}, ' if call._agent else ''}model={call.model!r}" for call in others)
            raise record_error(
                UsageError(
                    f"{asked_for} was used on a trace that holds no model reply, as where() left out every one. "
                    f"The calls have {shorten('; '.join(dict.fromkeys(made_by)), 400)}."
                )
            )
        if fixtures := list(self._fixture_calls()):
            raise record_error(
                UsageError(
                    f"{asked_for} was used on a trace that holds no model reply. The calls of the {fixtures[0]} "
                    "fixture are not in it, as its scope is wider than one test. Give it function scope."
                )
            )
        raise record_error(
            UsageError(
                f"{asked_for} was used on a trace that holds no model reply, so there is nothing to check. Run the "
                "code under test first and in this process, and check that any where() filter matches its calls."
            )
        )

    def _fixture_calls(self) -> dict[str, list[Call]]:
        """What a user who looks at a test's empty trace may have expected to find in it."""
        journal = current_journal()
        is_empty = journal is not None and journal.calls is self._all_calls and not self._all_calls
        return journal.fixture_calls if journal is not None and is_empty else {}

    def _incomplete_calls(self) -> list[Call]:
        """Those whose reply may hide a tool call. One from a model that had no tools cannot."""
        calls = (*self.calls, *self._cancelled_calls())
        return [call for call in calls if (call._incomplete or call._cancelled) and self._had_tools(call)]

    def _cancelled_calls(self) -> list[Call]:
        """Less those that a retry or a fallback made up for."""
        journal = current_journal()
        if journal is None or journal.calls is not self._all_calls:
            return []
        return list(filter(self._keep, journal.cancelled.values()))

    def _had_tools(self, call: Call) -> bool:
        return bool(call.tools or call.reply.tool_calls or any(name in call.params for name in _TOOLS_ELSEWHERE))

    def _guarded(self, known: list[T]) -> list[T]:
        if incomplete := self._incomplete_calls():
            return cast("list[T]", PartialList(known, lambda: refuse_absence(incomplete[0])))
        return known

    def _require_whole_replies(self) -> None:
        if incomplete := self._incomplete_calls():
            refuse_absence(incomplete[0])

    def _require_finished(self, so_far: str) -> None:
        self._require_whole_replies()
        if reason := next((call._cut_short for call in self.calls if call._cut_short), None):
            raise UnfinishedRunError(
                f"The agent's run was cut short ({reason}). By then {so_far}, but what it would have gone on to do is "
                "unknown. Let it finish, or check `tool_names` to mean only what happened before the cut."
            )

    def _offered(self) -> list[Tool] | None:
        return [tool for call in (*self.calls, *self._cancelled_calls()) for tool in call.tools]

    def _prepare(self, check: str, calls: Iterable[object]) -> tuple[list[Made], list[ToolCall]]:
        known = self._known_tool_calls()
        self._require_chats(check)
        offered = self._offered()
        made = [expectations.as_made(call, offered or ()) for call in known]
        expected = []
        for call in calls:
            wanted = ToolCall(call) if isinstance(call, str) else call
            if not isinstance(wanted, ToolCall) or not isinstance(wanted.name, str):
                with failing_closed():
                    require_a_name(wanted.name if isinstance(wanted, ToolCall) else wanted)
                raise record_error(
                    UsageError(f"{check} takes tool names or ToolCall objects one by one, but got {call!r}.")
                )
            if offered is None:
                expectations.refuse_misspelling(wanted, made)
            else:
                expectations.require_possible(wanted, offered, made)
            expected.append(wanted)
        return made, expected

    def _result(self, held: bool, reason: str, made: list[Made]) -> CheckResult:
        steps = "\n".join(f"{number}. {each.call}{_failure_of(each.call)}" for number, each in enumerate(made, 1))
        if made:
            return CheckResult(held, reason, _evidence=quote("Tool calls", steps))
        # `final_text` may warn or refuse, and a check on tools does not rest on it.
        chats = self._chats()
        replies = [each for each in chats if not (each._caller and each._caller.aside)] or chats
        text = replies[-1].reply.text if replies else ""
        return CheckResult(held, reason, _evidence=quote("No tool was called. The reply", text))


class _ConversationTrace(Trace):
    def __init__(self, conversation: list[Message], tools: list[Tool] | None, incomplete: dict[int, str]) -> None:
        super().__init__(
            [
                Call(
                    model="",
                    messages=conversation[:position],
                    tools=tools or [],
                    reply=message,
                    cost=None,
                    _incomplete=incomplete.get(position),
                )
                for position, message in enumerate(conversation)
                if message.role == "assistant"
            ]
        )
        self._conversation = conversation
        self._tools = tools

    @property
    def messages(self) -> list[Message]:
        return list(self._conversation)

    def _known_tool_calls(self) -> list[ToolCall]:
        return pair_conversation(self._conversation)

    def _had_tools(self, call: Call) -> bool:
        return self._tools is None or super()._had_tools(call)

    def _offered(self) -> list[Tool] | None:
        return self._tools


def refuse_absence(call: Call) -> NoReturn:
    """For an answer that would rest on this call's reply holding no further tool call."""
    if call._cut_short:
        raise UnfinishedRunError(
            f"The agent's run was cut short ({call._cut_short}). {_why_incomplete(call)}. Let it finish."
        )
    if call._cancelled:
        advice = "Check what your tools did instead, or leave that call out with where()."
        raise record_error(UsageError(f"{_why_incomplete(call)}. So the trace cannot show that none was. {advice}"))
    raise record_error(
        UsageError(
            f"{_why_incomplete(call)}. So it cannot show that a tool was not called. Get a whole reply, leave that "
            "call out with where(), or check `calls[n].reply.tool_calls` to mean only what could be read."
        )
    )


def _why_incomplete(call: Call) -> str:
    if call._cancelled:
        return f"A call to {call.model} that offered tools was cancelled, and its reply might have called one"
    return f"A reply{f' from {call.model}' if call.model else ''} may hide a tool call, as {call._incomplete}"


def _with_media(messages: list[Message]) -> list[object]:
    """Messages are equal by their text, but the same question about another image is another turn."""
    return [(message, message._attachments if message.role == "user" else None) for message in messages]


def _failure_of(call: ToolCall) -> str:
    return "" if call.error is None else f" failed: {shorten(' '.join(call.error.split()), 200)}"


def _listed(calls: Sequence[ToolCall]) -> str:
    return ", ".join(map(repr, calls)) or "no calls"
