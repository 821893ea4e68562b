"""Which calls and verdicts a failed statement was about. Only a trial that fails loads this.

There are two witnesses. The values that the statement read can be matched with the replies. And its variables can be
followed back through the source, to the call that was given a question. Where they do not settle it, the record lists
the candidates and says that it is not certain.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import NamedTuple

from trialrun._core.calls import Call
from trialrun._core.checks import CheckResult, Verdict
from trialrun._core.redaction import redact
from trialrun._core.text import letters_of, shorten
from trialrun._plugin.run.statements import Statement, failed_statement, root_of
from trialrun._plugin.run.values import Link, Replies, is_a, one_of, question_of, texts_in
from trialrun._results.record import Assertion
from trialrun._runtime.journal import Journal
from trialrun._trace.trace import Trace

_SOURCE_LENGTH, _VALUE_LENGTH, _PHRASE_LENGTH, _MOST_PHRASES = 600, 4000, 200, 8
_MOST_STEPS = 300
# What is defined in these only reads its arguments, and asks no model under test.
_READERS = ("builtins", "json", "re", "unittest", "_pytest", "trialrun._checks", "trialrun._trace")
# A shorter text is in many questions by chance.
_TELLING = 8
# Of unittest's assertions, these check one argument and the rest two. A message may follow.
_OF_ONE_VALUE = ("assertTrue", "assertFalse", "assertIsNone", "assertIsNotNone")


class Asserted(NamedTuple):
    """`assertion` lacks its positions, as a cancelled call may yet leave the journal."""

    assertion: Assertion
    calls: frozenset[Call]
    verdicts: list[Verdict]
    is_a_comparison: bool

    def placed_in(self, journal: Journal) -> Assertion:
        self.assertion.calls = [at for at, call in enumerate(journal.calls) if call in self.calls]
        self.assertion.verdicts = [at for at, verdict in enumerate(journal.verdicts) if verdict in self.verdicts]
        return self.assertion


def find_asserted(
    error: BaseException, journal: Journal, compared: Iterable[object], parameters: object
) -> Asserted | None:
    """`compared` are the two sides of the last comparison that pytest explained."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    try:
        statement = failed_statement(error.__traceback__)
        return _Search(statement, journal, parameters).run(error, list(compared)) if statement else None
    except Exception:
        # The file may have changed since it was imported, and the values are anything at all. The report then says
        # that it cannot tell, which is better than a crash of pytest.
        return None


class _Search:
    def __init__(self, statement: Statement, journal: Journal, parameters: object) -> None:
        self._statement = statement
        self._journal = journal
        self._shared = [call for calls in journal.fixture_calls.values() for call in calls if call not in journal.calls]
        every = (*self._shared, *journal.calls)
        self._calls = [call for call in every if (call._role, call._kind, call.error) == ("subject", "chat", None)]
        self._replies = Replies(self._calls, [*texts_in(parameters), *_written_in(statement)])
        self._steps = 0

    def run(self, error: BaseException, compared: list[object]) -> Asserted:
        part, kept = self._statement.failed_part()
        is_a_comparison = any(isinstance(each, ast.Compare) for each in ast.walk(part))
        compared = compared if is_a_comparison and isinstance(self._statement.node, ast.Assert) else []
        read = [*compared, *kept, *(value for node in ast.walk(part) for value in self._statement.values_of(node)[:1])]
        checks = [each for each in kept if is_a(each, CheckResult)]
        # A parser's error holds the text that it could not read.
        unread = [vars(error).get("reply") or vars(error).get("doc")]
        by_value, by_source = (
            self._first_links([unread, checks, compared, kept], read),
            self._links(part, self._statement),
        )
        verdicts = _deciding(by_value, part) or _deciding(by_source, part)
        by_value = [link for link in by_value if link.verdict in (None, *verdicts)]
        by_source = [link for link in by_source if link.verdict in (None, *verdicts)]
        found = _reconciled(_together(by_value), named := _together(by_source))
        if named.is_certain and named.calls > found.calls and not (verdicts or checks):
            # Of `"a" in first or "b" in second`, pytest keeps only the last comparison.
            found = named
        phrases = [] if verdicts else self._phrases(part, read, found, texts_in(error.args))
        texts = {link.text for link in by_value if link.text and link.verdict is None}
        if checks and not verdicts and checks[-1]._text is None and any(is_a(each, Trace) for each in read):
            # A check on tools looks at the whole trace.
            using = [call for call in found.calls if any(tool.name in phrases for tool in call.reply.tool_calls)]
            found = Link(frozenset(using) or found.calls, is_certain=True)
        elif self._knows_only_the_expected(part, compared):
            found, texts = Link(), set()
        assertion = self._assertion(found, texts.pop() if len(texts) == 1 else None, phrases)
        return Asserted(assertion, found.calls, verdicts, is_a_comparison)

    def _first_links(self, witnesses: list[Sequence[object]], read: list[object]) -> list[Link]:
        """Of the first of `witnesses` that has any. A value such as `expected.lower()` is no reply."""
        expected = {letters_of(each) for each in read if is_a(each, str) and self._replies.is_given(each)}
        for values in witnesses:
            unexpected = [each for each in values if not (is_a(each, str) and letters_of(each) in expected)]
            if links := [link for value in unexpected for link in self._replies.links_of(value)]:
                return links
        return []

    def _knows_only_the_expected(self, part: ast.AST, compared: list[object]) -> bool:
        """In `actual == expected`, an answer that was read from a file may equal the reply of another call."""
        if not (compared and isinstance(part, ast.Compare) and isinstance(part.ops[0], ast.Eq)):
            return False
        actual, expected = compared
        is_unknown = not (self._replies.is_given(actual) or self._replies.links_of(actual))
        return is_unknown and bool(self._replies.links_of(expected))

    def _assertion(self, found: Link, text: str | None, phrases: list[str]) -> Assertion:
        assertion = Assertion(
            source=shorten(self._statement.source(), _SOURCE_LENGTH),
            called_by=shorten(caller.source(), _SOURCE_LENGTH) if (caller := _outermost(self._statement)) else None,
            certain=found.is_certain,
            phrases=phrases,
        )
        # A secret that the test has lowered or cut in two no longer matches its pattern.
        replies = [call.reply.text for call in found.calls]
        if text and all(letters_of(text) != letters_of(each) and redact(each) == each for each in replies):
            assertion.value = shorten(text, _VALUE_LENGTH)
        # The trial's record does not hold the calls of a wider-scoped fixture.
        if shared := [
            call for call in self._shared if call in found.calls or (not found.calls and call in self._calls)
        ]:
            assertion.shared = [
                (shorten(question_of(call), _VALUE_LENGTH), shorten(call.reply.text, _VALUE_LENGTH))
                for call in shared[-3:]
            ]
        return assertion

    def _phrases(self, part: ast.AST, read: list[object], found: Link, message: list[str]) -> list[str]:
        """Those that are in the reply come first. One that is missing may still share words with it."""
        matched = [each._found for each in read if is_a(each, CheckResult)]
        matched += [each[0] for each in read if is_a(each, re.Match)]
        texts = [
            text
            for each in [*matched, *read]
            if type(each) in (str, list, tuple, set, frozenset)
            for text in texts_in(each)
        ]
        sought = [text for text in dict.fromkeys(texts) if text in matched or self._replies.is_given(text)]
        keys = [each.slice for each in ast.walk(part) if isinstance(each, ast.Subscript)]
        literals = [each.value for each in ast.walk(part) if isinstance(each, ast.Constant) and each not in keys]
        sought += texts_in(literals)
        sought += [each for each in read[:2] if type(each) is str and not self._replies.links_of(each)]
        said = redact("\n".join(call.reply.text for call in found.calls or self._calls)).casefold()
        # A list that the reply was checked against may be of passwords, so only what the record has anyway is kept.
        tools = texts_in([(tool.name, tool.args) for call in self._calls for tool in call.reply.tool_calls])
        public = said + redact("\n".join([*tools, *message, *texts_in(literals)])).casefold()
        questions = set(map(question_of, self._calls))
        fitting = [
            each for each in dict.fromkeys(sought) if 0 < len(each.strip()) <= _PHRASE_LENGTH and each not in questions
        ]
        fitting = [each for each in fitting if each.casefold() in public]
        return sorted(fitting, key=lambda text: text.casefold() not in said)[:_MOST_PHRASES]

    def _links(self, node: ast.AST, statement: Statement) -> list[Link]:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            return [Link(frozenset(self._calls))]
        if isinstance(node, ast.Call):
            return self._links_of_call(node, statement)
        if isinstance(root := root_of(node), ast.Name):
            return self._links_of_variable(node, root, statement)
        if isinstance(node, ast.Subscript):
            return _as_one(self._links(node.value, statement))
        links = [link for part in ast.iter_child_nodes(node) for link in self._links(part, statement)]
        return _as_one(links) if hasattr(node, "generators") or _is_an_and(node) else links

    def _links_of_variable(self, node: ast.AST, root: ast.Name, statement: Statement) -> list[Link]:
        values = [] if statement.has_changed(root.id, root) else statement.values_of(node)
        found = (self._replies.links_of(value, is_a_holder=at > 0) for at, value in enumerate(values))
        links = next(filter(None, found), [])
        origin = None if links and _together(links).is_certain else statement.origin_of(root.id, root)
        earlier = _as_one(self._links(*origin)) if origin else []
        if len(links) != 1:
            return links or earlier
        return [_reconciled(links[0], _together(earlier))._replace(verdict=links[0].verdict)]

    def _links_of_call(self, call: ast.Call, statement: Statement) -> list[Link]:
        if re.fullmatch(r"assert[A-Z]\w+", name := getattr(call.func, "attr", "")) and call.args:
            checked = call.args[: 1 if name in _OF_ONE_VALUE else 2]
            return [link for each in checked for link in self._links(each, statement)]
        arguments = [*call.args, *call.keywords]
        texts = [text for each in arguments for text in self._texts_read(each, statement)]
        handed = [link for each in arguments for link in self._links(each, statement)]
        owner = self._links(call.func.value, statement) if isinstance(call.func, ast.Attribute) else []
        asked, source = self._asked(texts), _together(handed)
        judged = self._judged_by(texts, source)
        if _only_reads(call, statement):
            return [*owner, *handed, *judged]
        # The user's function may have parsed the reply that it was handed, made a prompt of it, or asked on.
        if asked.calls and source.calls and asked.calls != source.calls:
            return [Link(asked.calls | source.calls)]
        links = handed or [asked] if asked.calls else [*_as_one(owner), *handed]
        if not judged and (later := self._further_steps(calls := _together(links).calls)):
            return [*(link for link in links if link.verdict is not None), Link(calls | later)]
        return [*links, *judged]

    def _judged_by(self, texts: list[str], source: Link) -> list[Link]:
        verdicts = [each for each in self._journal.verdicts if each._criterion in texts]
        verdicts = [each for each in verdicts if each._text in texts] or verdicts
        links = [link for verdict in verdicts for link in self._replies.links_of(verdict)]
        return [link for link in links if link.calls & source.calls] or links

    def _texts_read(self, node: ast.AST, statement: Statement) -> list[str]:
        if isinstance(root := root_of(node), ast.Name) and statement.has_changed(root.id, root):
            return []
        if isinstance(root, ast.Name | ast.Constant):
            return list(map(str.__str__, texts_in(statement.values_of(node)[:1])))
        return [text for part in ast.iter_child_nodes(node) for text in self._texts_read(part, statement)]

    def _asked(self, texts: list[str]) -> Link:
        """The calls whose question holds most of these texts."""

        def fit(question: str) -> int:
            return sum(
                len(text) + (text == question)
                for text in set(texts)
                if text in question and (len(text) >= _TELLING or text == question)
            )

        fits = {call: fit(question_of(call)) for call in self._calls}
        if not (best := max(fits.values(), default=0)):
            return Link()
        return one_of(call for call in self._calls if fits[call] == best)

    def _further_steps(self, calls: frozenset[Call]) -> frozenset[Call]:
        """A function that made these calls, or was handed their replies, may have made the later ones."""
        last = max((at for at, call in enumerate(self._calls) if call in calls), default=len(self._calls))
        later = self._calls[last + 1 :]
        return frozenset(later if later and not self._is_the_tests_own(later[0], self._calls[last]) else ())

    def _is_the_tests_own(self, call: Call, before: Call) -> bool:
        """Whether the test wrote this call's question, so that it is no further step of the call before it."""
        question, earlier = question_of(call), question_of(before)
        return any(
            text == question or (len(text) >= _TELLING and text in question and text not in earlier)
            for text in self._replies.given
        )


def _written_in(statement: Statement | None) -> Iterator[str]:
    """The text in the code of each frame, and in the module's constants that it names."""
    while statement is not None:
        code, module = statement.frame.f_code, statement.frame.f_globals
        yield from texts_in([code, *(module.get(name) for name in code.co_names if name.isupper())], most=5000)
        statement = statement.caller


def _outermost(statement: Statement) -> Statement | None:
    """The line of the test that called the helper in which the statement is."""
    caller = statement.caller
    while caller is not None and caller.caller is not None and not caller.frame.f_code.co_name.startswith("test"):
        caller = caller.caller
    return None if statement.frame.f_code.co_name.startswith("test") else caller


def _only_reads(call: ast.Call, statement: Statement) -> bool:
    if isinstance(call.func, ast.Attribute) and any(hasattr(kind, call.func.attr) for kind in (str, dict, list)):
        return True
    function = next(iter(statement.values_of(call.func)), None)
    module = function.__module__ if is_a(function, (type, FunctionType, MethodType, BuiltinFunctionType)) else None
    return isinstance(module, str) and f"{module}.".startswith(tuple(f"{each}." for each in _READERS))


def _deciding(links: list[Link], part: ast.AST) -> list[Verdict]:
    """Of several verdicts, those that made the statement fail."""
    verdicts = [link.verdict for link in links if link.verdict is not None]
    is_negated = isinstance(part, ast.UnaryOp) or getattr(getattr(part, "func", None), "attr", "") == "assertFalse"
    deciding = [each for each in verdicts if each.passed == is_negated]
    return list(dict.fromkeys(deciding if deciding or any(map(_is_an_and, ast.walk(part))) else verdicts))


def _is_an_and(node: ast.AST) -> bool:
    """Only an `assert` that pytest rewrote tells which of its operands was false."""
    return isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And)


def _together(links: list[Link]) -> Link:
    """A list of replies adds nothing to the one that was taken from it."""
    certain = frozenset(call for link in links if link.is_certain for call in link.calls)
    doubtful = frozenset(call for link in links if not link.calls & certain for call in link.calls)
    return Link(certain | doubtful, is_certain=bool(certain) and not doubtful)


def _as_one(links: list[Link]) -> list[Link]:
    """For a value that was made from any of them."""
    calls = one_of(call for link in links if link.verdict is None for call in link.calls)
    return [link for link in links if link.verdict is not None] + [calls] * bool(calls.calls)


def _reconciled(by_value: Link, by_source: Link) -> Link:
    if not (by_value.calls and by_source.calls):
        return by_value if by_value.calls else by_source
    if not (both := by_value.calls & by_source.calls):
        return Link(by_value.calls | by_source.calls)
    return by_value if by_value.is_certain else Link(both, is_certain=by_source.is_certain or len(both) == 1)
