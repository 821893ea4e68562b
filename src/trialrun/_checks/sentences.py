"""Cutting a paragraph into sentences.

Each sentence becomes a recorded request. A library that changed its mind between versions would make users'
cassettes miss, so the rules are kept here. When in doubt they join: a joined pair is still checked in full.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from trialrun._checks.citations import BRACKETED
from trialrun._checks.ordinals import is_ordinal

_CLOSERS = "[\"'\u201d\u2019\u00bb)*_]*"
_END = re.compile(rf"[.!?\u2026\u061f\u0964]+{_CLOSERS}(?:{BRACKETED})*(?=\s)|[\u3002\uff01\uff1f]+[\u300d\u300f]?")
_FINISHED = re.compile(rf"[.!\u0964\u3002\uff01]{_CLOSERS}(?:{BRACKETED})*$")
# A name or more of the sentence always follows these.
_TITLES = re.compile(
    r"(?:mr|mrs|ms|mx|dr|prof|st|mt|sr|jr|vs|cf|viz|approx|incl|excl|esp|dept|rev|gen|capt|sgt|bzw|ca|e\.g|i\.e)", re.I
)
# These are abbreviations before a number or a code, and may end a sentence otherwise.
_BEFORE_NUMBERS = re.compile(
    r"(?:no|nos|nr|fig|eq|vol|pp?|ch|sec|art|ref|tel|ext|max|min|est|al|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)",
    re.I,
)
_INITIALS = re.compile(r"[A-Z]|(?:[^\W\d]{1,2}\.)+[^\W\d]")
_OPENS_SENTENCES = re.compile(r"(?:The|This|That|It|We|You|Your|Our|I|They|He|She|If|Please|A|An|There|But|Then)\b")


def split_sentences(block: str) -> list[str]:
    """Anything with no letter or digit, such as a rule, is dropped."""
    return [sentence.strip() for sentence in _split_block(block) if any(map(str.isalnum, sentence))]


def is_finished(text: str) -> bool:
    """Whether it ends as a statement does. A question or an ellipsis waits for more."""
    return _FINISHED.search(text) is not None and not text.endswith("...")


def _split_block(block: str) -> Iterator[str]:
    start = 0
    for end in _END.finditer(block):
        before, after = block[max(start, end.start() - 40) : end.start()], block[end.end() : end.end() + 40].lstrip()
        if _ends_sentence(before, end[0], after):
            yield block[start : end.end()]
            start = end.end()
    yield block[start:]


def _ends_sentence(before: str, mark: str, after: str) -> bool:
    if after[:1].islower():
        return False
    if mark != ".":
        return True
    word = re.split(r"[\s(\[\"'/]", before)[-1]
    if _TITLES.fullmatch(word):
        return False
    if _BEFORE_NUMBERS.fullmatch(word):
        return not re.match(r"\S*\d", after)
    if _INITIALS.fullmatch(word):
        return _OPENS_SENTENCES.match(after) is not None
    if is_ordinal(before, after) and not _OPENS_SENTENCES.match(after):
        return False
    # "Steps: 1. Open it" numbers what follows.
    return not re.search(r"(?:^|:)\s*\d{1,2}$", before)
