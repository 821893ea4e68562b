"""Telling a citation, which states no fact, from a number in brackets that does, such as a range or an index."""

from __future__ import annotations

import re

BRACKETED = r"\s?\[\^?\d+(?:\s?[,\u2013-]\s?\d+)*\]"

_RUN_OR_CODE = re.compile(rf"(?P<code>(`+).+?\2)|(?:{BRACKETED})+", re.DOTALL)
_LABEL = re.compile(
    r"^\W{0,4}(\d{1,3})[\].):]|(?<!\w)\[\^?(\d{1,3})\]:? [A-Z]"
    r"|\b(?:source|doc|document|passage|chunk|id|index)\W{0,4}(\d{1,3})\b",
    re.IGNORECASE | re.MULTILINE,
)
_CITING = re.compile(
    r"\b(?:according to|see|per|(?:source|reference)s?:?|(?:stated|shown|described|noted|mentioned) in)$", re.I
)
_LINE_OPENS = re.compile(r"\s*(?:[-*+\u2022>]|\d+[.)]|#+)?\s*")
# The sentence is not whole without what follows these.
_AWAITS_A_VALUE = re.compile(
    r"(?:[:=<>|(\[{+]|\b(?:is|are|was|were|be|becomes?|equals?|of|to|in|at|as|by|from|with|between|within|and|or|not"
    r"|than|the|an?|has|have|returned|gives?|gets?|got|yields?|contains?|holds?|press|dial|enter|choose|select"
    r"|ist|sind|est|sont|es|son)|(?:\b(?:it|this|which|function|method|call)|[`)]) (?:returns|prints|outputs))[*_]*$",
    re.IGNORECASE,
)
# These may end a sentence, as in "We accept returns [1]."
_MAY_TAKE_A_VALUE = re.compile(
    r"\b(?:use|pass|set|indices|index|(?:return|print|output|range|interval|list|array|vector|shape|size|value|number"
    r"|element|age|option|version)s?)[*_]*$",
    re.IGNORECASE,
)
_IDENTIFIER = re.compile(
    r"(?:\w[_.]\w+|[a-z][A-Z]\w*|\w\(\)|\b(?:[a-z]|arr|arg[sv]|data|(?:row|col|column|item|line|part|result)s?))$"
)
_CLAUSE_ENDS = re.compile(r"[*_\"\u201d)]*(?:\s*$|\s*[.,;:!?|\u3002\uff0c]|\s+(?:and|but|or|so|while|which)\b)")
# Not a noun, which the number would count, as in "Wait [2] days".
_READS_ON = re.compile(
    r"\s+(?:for|in|on|at|to|of|if|when|with|within|from|by|as|after|before|because|unless|that|is|are|was|were|has|have"
    r"|can|may|will|also|(?:say|state|show|note|report|find|confirm|allow|require|describe|mention|suggest)s?|found)\b"
)
_SENTENCE_ENDED = re.compile(r"[.!\u3002][*_\"\u201d)]*$")
# Above this, a number that names no source is more likely a value.
_LIKELY_CITATION = 9


class Citations:
    """Removes citations from sentences. When in doubt it leaves the brackets in, as a judge can overlook a citation.

    `unmatched` collects what was removed for its looks alone, with no source of that number.
    """

    def __init__(self, sources: str, count: int) -> None:
        self.unmatched: list[str] = []
        self._sources = sources
        self._count = count

    def removed_from(self, sentence: str) -> str:
        cleaned = _RUN_OR_CODE.sub(lambda run: "" if self._is_citation(run) else run[0], sentence)
        return (cleaned.rstrip() if sentence[:1].isspace() else cleaned.strip()) or sentence

    def _is_citation(self, run: re.Match[str]) -> bool:
        if run["code"]:
            return False
        before, after = run.string[max(run.start() - 40, 0) : run.start()], run.string[run.end() :]
        numbers = re.findall(r"\d+", run[0])
        if run[0].count("^") == run[0].count("["):
            return True
        if any(number.startswith("0") or len(number) > 3 for number in numbers):
            return False
        are_sources = self._are_sources(numbers)
        if _LINE_OPENS.fullmatch(before):
            return are_sources and after.lstrip()[:1].isupper()
        is_announced, is_attached = _CITING.search(before) is not None, run[0].startswith("[")
        if not is_announced and self._is_value(before, is_attached=is_attached):
            return False
        ends_clause, one_by_one = _CLAUSE_ENDS.match(after) is not None, len(numbers) == run[0].count("[")
        if _MAY_TAKE_A_VALUE.search(before):
            return are_sources and ends_clause and one_by_one
        if are_sources:
            return is_announced or ends_clause or (not is_attached and _READS_ON.match(after) is not None)
        is_small = max(map(int, numbers)) <= _LIKELY_CITATION and not re.search(r"[\u2013-]", run[0])
        if ends_clause and (is_small or is_announced or (one_by_one and _SENTENCE_ENDED.search(before))):
            self.unmatched.append(run[0].strip())
            return True
        return False

    def _is_value(self, before: str, *, is_attached: bool) -> bool:
        if _AWAITS_A_VALUE.search(before):
            return True
        name = re.search(r"\w+$", before) if is_attached else None
        return name is not None and (_IDENTIFIER.search(before) is not None or f"{name[0]}[" in self._sources)

    def _are_sources(self, numbers: list[str]) -> bool:
        beyond = {number for number in numbers if int(number) > self._count}
        return not beyond or beyond <= {"".join(label) for label in _LABEL.findall(self._sources)}
