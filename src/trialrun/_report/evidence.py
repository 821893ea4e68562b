"""What a trial's failure is about: the assertion, and the exchange or verdict that it was made on."""

from __future__ import annotations

import ast
import re
import textwrap
from contextlib import suppress
from dataclasses import dataclass, field

from trialrun._core.text import DISTINCTIVE, letters_of
from trialrun._report.exchanges import Exchange, exchanges_of
from trialrun._report.judged import Judged, judged_in
from trialrun._results.record import Assertion, Failure, TrialRecord

# What pytest says of a false expression that it cannot take apart.
SAYS_NOTHING = ("assert False", "assert not True", "assert None", "AssertionError")
# pytest marks a frame's statement with `>`, or in a short traceback puts it under the frame's place.
_FAILED_LINES = re.compile(r"^>(   .*\n(?:    .*\n)*)|^\S+:\d+: in \S+\n((?:    .*\n)+)", re.MULTILINE)
_QUOTED = re.compile(r"""'((?:[^'\\\n]|\\.)*)'|"((?:[^"\\\n]|\\.)*)\"""")


@dataclass(eq=False, kw_only=True)
class Evidence:
    """Unless it `is_known` which exchanges the failure is about, `exchanges` holds all that it may be about."""

    # The source of the statement that failed, or nothing.
    assertion: str = ""
    # If that is in a helper, the test's own statement.
    called_by: str = ""
    # The verdicts that the assertion rests on. Under `not`, they passed.
    verdicts: list[Judged] = field(default_factory=list)
    # One from a wider-scoped fixture has no `calls`, as those are not in the trial.
    exchanges: list[Exchange] = field(default_factory=list)
    is_known: bool = False
    # The text that was asserted on, where that is not a whole reply.
    value: str | None = None
    # What the assertion looked for or found. Pass these to `excerpt`.
    phrases: list[str] = field(default_factory=list)

    @property
    def hint(self) -> str:
        """The judges' reasons, or else the phrases, whose words may be there when they are not. For `excerpt`."""
        return "\n".join([each.verdict.reason for each in self.verdicts] or self.phrases)


def evidence_of(trial: TrialRecord) -> Evidence:
    """For a trial that has no failure, such as one with a low score, it is about the verdicts that were FAIL."""
    exchanges, judged, failure = exchanges_of(trial.calls), judged_in(trial), trial.failure
    if failure is None:
        evidence = Evidence(verdicts=[each for each in judged if not each.verdict.passed])
    elif trial.outcome == "error":
        unanswered = [each for each in exchanges if each.error]
        return Evidence(exchanges=unanswered[-1:], is_known=bool(unanswered))
    elif failure.assertion is not None:
        evidence = _as_recorded(failure.assertion, exchanges, judged)
    else:
        evidence = _from_the_message(failure, exchanges, judged)
    if evidence.verdicts and not evidence.exchanges:
        evidence.exchanges = list(dict.fromkeys(one for each in evidence.verdicts for one in each.candidates))
        evidence.is_known = all(each.exchange for each in evidence.verdicts)
    evidence.exchanges = evidence.exchanges or exchanges
    if len({(each.question, each.reply) for each in evidence.exchanges}) == 1 and not evidence.is_known:
        evidence.exchanges = evidence.exchanges[-1:]
        evidence.is_known = not _may_be_about_a_fixture(failure, evidence.exchanges[0])
    if len(evidence.verdicts) == 1 and (text := evidence.verdicts[0].text) is not None:
        evidence.value = None if any(each.reply.strip() == text.strip() for each in evidence.exchanges) else text
    return evidence


def _as_recorded(assertion: Assertion, exchanges: list[Exchange], judged: list[Judged]) -> Evidence:
    named = [each for each in exchanges if set(each.calls) & set(assertion.calls)]
    shared = [Exchange(question, reply=reply, shared=True) for question, reply in assertion.shared]
    return Evidence(
        assertion=assertion.source,
        called_by=assertion.called_by or "",
        verdicts=[each for at, each in enumerate(judged) if at in assertion.verdicts],
        exchanges=shared + (named or (exchanges if shared and not assertion.certain else [])),
        is_known=assertion.certain,
        value=assertion.value,
        phrases=assertion.phrases,
    )


def _from_the_message(failure: Failure, exchanges: list[Exchange], judged: list[Judged]) -> Evidence:
    """For a record of the first release, and for a failure that no statement raised, such as a lost baseline."""
    source, message = _source_in(failure.traceback or ""), " ".join(failure.message.split())
    written = _strings_in(source)
    named = [each for each in judged if " ".join(each.verdict.criterion.split())[:100] in message]
    shown = [each for each in named if " ".join(each.verdict.reason.split())[:100] in message] or named
    shown = shown or [each for each in judged if each.verdict.criterion in written]
    is_negated = source.startswith("assert not ") or failure.summary.startswith("judged PASS: ")
    if verdicts := [each for each in shown if each.verdict.passed == is_negated]:
        return Evidence(assertion=source, verdicts=verdicts)
    evidence = Evidence(assertion=source, phrases=written)
    # The summary quotes the start of each side of a comparison. Of `a and b`, that may be one that held.
    if not re.search(r" (and|or) ", _QUOTED.sub("", source)):
        starts = [letters_of(each) for each in _quoted_in(failure.summary) if each not in written]
        starts = [each for each in starts if len(each) >= DISTINCTIVE]
        evidence.exchanges = [each for each in exchanges if letters_of(each.reply).startswith(tuple(starts))]
    return evidence


def _may_be_about_a_fixture(failure: Failure | None, exchange: Exchange) -> bool:
    """Whether a record of the first release says that a literal was compared with a text that is not in this reply."""
    if failure is None or failure.assertion is not None or not failure.summary.startswith("assert "):
        return False
    written = _strings_in(_source_in(failure.traceback or ""))
    compared = [letters_of(each) for each in _quoted_in(failure.summary) if written and each not in written]
    return bool(compared) and all(
        len(each) >= DISTINCTIVE and each not in letters_of(exchange.reply) for each in compared
    )


def _source_in(traceback: str) -> str:
    """The innermost assertion, or else the test's own statement."""
    marked = [f" {long}" if long else short for long, short in _FAILED_LINES.findall(traceback)]
    statements = [textwrap.dedent(re.sub(r"(?m)^ *[\^~]+\n", "", each)).strip() for each in marked]
    assertions = [each for each in statements if each.startswith(("assert ", "self.assert"))]
    return next(iter(assertions[-1:] + statements), "")


def _quoted_in(summary: str) -> list[str]:
    """A long value is cut, and loses its closing quotation mark."""
    return _strings_in(re.sub(r"\.\.\.( |$)", r"'\1", summary))


def _strings_in(code: str) -> list[str]:
    found = []
    for match in _QUOTED.finditer(code):
        with suppress(SyntaxError, ValueError):
            # Python warns of an escape that it does not know, as in a regular expression.
            is_plain = not re.search(r"\\[^\\'\"ntrux]", match[0])
            found.append(ast.literal_eval(match[0]) if is_plain else match[0][1:-1])
    return found
