"""Cutting text into sentences.

Each sentence becomes a recorded request. A library that changed its mind between versions would make users'
cassettes miss, so the rules are kept here. When in doubt they join: a joined pair is still checked in full.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

_LIST_MARKER = re.compile(r"(?:[-*+\u2022>]|\(?\d{1,2}[.)]|\(?[a-z]\)|#{1,6})\s+")
_CITATION = r"\s?\[\^?\d+(?:\s?[,\u2013-]\s?\d+)*\]"
_CLOSERS = "[\"'\u201d\u2019\u00bb)*_]*"
_END = re.compile(rf"[.!?\u2026\u061f\u0964]+{_CLOSERS}(?:{_CITATION})*(?=\s)|[\u3002\uff01\uff1f]+[\u300d\u300f]?")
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


def split_sentences(text: str) -> list[str]:
    """List markers are dropped, and so is anything with no letter or digit, such as a rule."""
    sentences = (sentence.strip() for block in _blocks(text) for sentence in _split_block(block))
    return [sentence for sentence in sentences if any(map(str.isalnum, sentence))]


def without_citations(sentence: str) -> str:
    return re.sub(_CITATION, "", sentence).strip() or sentence


def _blocks(text: str) -> list[str]:
    """Paragraphs, list items and headings. A line that was only wrapped is joined to the one before."""
    blocks: list[str] = []
    continues = False
    for line in map(str.strip, text.splitlines()):
        marker = _LIST_MARKER.match(line)
        if line and continues and not marker and not line.startswith("|"):
            blocks[-1] += f" {line}"
        elif line:
            blocks.append(line[marker.end() :] if marker else line)
        continues = bool(line) and not line.startswith(("#", "|"))
    return blocks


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
    # "Steps: 1. Open it" numbers what follows.
    return not re.search(r"(?:^|:)\s*\d{1,2}$", before)
