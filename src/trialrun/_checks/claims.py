"""What `supported` asks about each sentence of a text.

A claim is part of a recorded request, so a sentence that stands alone is sent as it is, with nothing added.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from trialrun._checks.blocks import Block, split_blocks
from trialrun._checks.citations import Citations
from trialrun._checks.lead_ins import says_nothing, with_lead_ins
from trialrun._checks.sentences import split_sentences

_TABLE_RULE = re.compile(r":?-+:? *(?:\| *:?-+:? *)+\|?")
_INLINE_LIST = re.compile(r"^(.*:[*_]*) \(?[1a][.)] ")
_INLINE_ITEM = re.compile(r"\(?(?:\d{1,2}|[a-z])[.)] ")


class Claim(NamedTuple):
    """`text` is the sentence with whatever leads to it, and without its citations."""

    sentence: str
    text: str


def split_claims(text: str, citations: Citations) -> list[Claim]:
    return [
        Claim(sentence, "\n".join(map(citations.removed_from, lines)))
        for block, lead_ins in with_lead_ins(split_blocks(text))
        for sentence, lines in _in_context(block, lead_ins)
    ]


def _in_context(block: Block, lead_ins: list[str]) -> Iterator[tuple[str, list[str]]]:
    sentences = split_sentences(block.text)
    # A cell means nothing apart from its row. A table with no outer bars is one block, header and all.
    if sentences and ((block.kind == "row" and lead_ins) or any(map(_TABLE_RULE.fullmatch, block.lines))):
        sentences = [block.text]
    if lead_ins:
        # What comes later in an item is about its beginning, and would be misread right after the lead-in.
        for sentence, so_far in zip(sentences, itertools.accumulate(sentences, "{} {}".format), strict=True):
            yield sentence, [*lead_ins, f"{' ' * block.indent}{block.marker}{so_far}"]
    else:
        yield from _with_inner_lead_in(block, sentences)


def _with_inner_lead_in(block: Block, sentences: list[str]) -> Iterator[tuple[str, list[str]]]:
    """A list may lie inside a paragraph: as lines with no marker, or as "1. ... 2. ..." on one line."""
    text = block.text
    line_starts = list(itertools.accumulate(len(line) + 1 for line in block.lines[:-1]))
    lead_in, end = "", 0
    for sentence in sentences:
        start = text.index(sentence, end)
        end = start + len(sentence)
        opened = [text[start : at - 1] for at in line_starts if start < at < end]
        opened = [each for each in opened if each.rstrip("*_").endswith((":", "\uff1a"))]
        opened = opened or _INLINE_LIST.findall(sentence)
        is_item = lead_in and not opened and (start in line_starts or _INLINE_ITEM.match(sentence))
        yield sentence, [lead_in, sentence] if is_item else [sentence]
        if opened:
            lead_in = "" if says_nothing(opened[0]) else opened[0]
