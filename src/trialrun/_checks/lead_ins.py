"""Finding what a block cannot be understood without: its lead-in, the items it is nested in, or its table's header."""

from __future__ import annotations

import re
from collections.abc import Iterator

from trialrun._checks.blocks import Block
from trialrun._checks.citations import BRACKETED
from trialrun._checks.sentences import is_finished, split_sentences

_COLON = re.compile(rf"[:\uff1a][*_]*(?:{BRACKETED})*$")
_POINTS_AHEAD = re.compile(r"\b(?:following|follows|these|below)\b", re.IGNORECASE)
_BOLD = re.compile(r"(\*\*|__)[^*_]+\1:?")
# These change the meaning of nothing that follows, so adding them would only make recorded requests miss.
_SAYS_NOTHING = re.compile(
    r"[\W_]*(?:(?:sure|certainly|of course)\W+)?(?:here(?: is| are|['\u2019]s) )?(?:(?:the|a|some|in) )?"
    r"(?:(?:key|main|brief|short|quick) )?(?:details|summary|overview|answer|points|facts|notes?|what I found)[\W_]*"
    r"|(?:dear|hi|hello)(?: [\w.]+){1,3}:",
    re.IGNORECASE,
)
_HANDS_OVER = re.compile(r"\bhere(?: is|['\u2019]s)\b", re.IGNORECASE)
# At one indentation, each kind nests in those before it.
_DEPTH = {"paragraph": 0, "opening bullet": 1, "numbered": 2, "lettered": 3, "bullet": 4, "row": 5}


def says_nothing(lead_in: str) -> bool:
    return _SAYS_NOTHING.fullmatch(lead_in) is not None


def with_lead_ins(blocks: list[Block]) -> Iterator[tuple[Block, list[str]]]:
    """Each block, with the lines that lead to it in the order of the text."""
    outline = _Outline(blocks)
    for position, block in enumerate(blocks):
        lines = (_as_lead_in(blocks[each]) for each in sorted(outline.enter(position)))
        yield block, [line for line in lines if any(map(str.isalnum, line)) and not says_nothing(line)]


class _Outline:
    """What is still open at each point of a text. Blocks go by their position."""

    def __init__(self, blocks: list[Block]) -> None:
        self._blocks = blocks
        self._headings: list[int] = []
        self._open: list[int] = []
        # A lead-in to several lists, each under a label or heading of its own.
        self._preface: set[int] = set()
        self._table_header = 0
        self._led_paragraph: set[int] = set()

    def enter(self, position: int) -> set[int]:
        """Move on to this block, and return those that lead to it."""
        block, previous = self._blocks[position], self._blocks[position - 1] if position else None
        after_colon = previous is not None and previous.kind == "paragraph" and bool(_COLON.search(previous.text))
        if (block.is_fenced and block.kind in ("heading", "paragraph")) or (block.kind == "heading" and block.indent):
            # These are comments and code.
            return set()
        if _is_label(block):
            self._preface |= {position - 1} if after_colon else set()
        elif block.kind == "paragraph" and not block.indent:
            self._preface = set()
        if block.kind == "heading":
            self._headings = [each for each in self._headings if self._level(each) < self._level(position)]
            self._headings.append(position)
            self._open, self._led_paragraph = [], set()
            return set()
        self._open = [each for each in self._open if self._rank(each) < self._rank(position)]
        if block.kind == "paragraph":
            leading = self._leading_to_paragraph(position, after_colon)
        else:
            self._led_paragraph = set()
            leading = self._leading_to_item(position)
        self._open.append(position)
        return leading

    def _leading_to_paragraph(self, position: int, after_colon: bool) -> set[int]:
        block = self._blocks[position]
        if _COLON.search(block.text) or _BOLD.fullmatch(block.text):
            leading = set()
        elif after_colon:
            # "Here is the letter:" hands over prose that stands alone.
            is_prose = len(split_sentences(block.text)) > 1 and _HANDS_OVER.search(self._blocks[position - 1].text)
            leading = set() if is_prose else {position - 1}
        elif is_finished(block.text) and len(block.text.split()) > 2:
            leading = set()
        elif position and (self._headings[-1:] == [position - 1] or _BOLD.fullmatch(self._blocks[position - 1].text)):
            leading = {position - 1}
        else:
            leading = self._led_paragraph
        self._led_paragraph = leading
        return leading | {each for each in self._open if self._blocks[each].kind != "paragraph"}

    def _leading_to_item(self, position: int) -> set[int]:
        block = self._blocks[position]
        leading = {each for each in self._open if _leads_to(self._blocks[each], block)}
        if leading or not self._open:
            leading |= {*self._headings, *self._preface}
        if block.kind != "row":
            return leading
        if block.after_blank or self._blocks[position - 1].kind != "row":
            self._table_header = position
            return set()
        return leading | {self._table_header}

    def _level(self, position: int) -> int:
        return self._blocks[position].marker.count("#")

    def _rank(self, position: int) -> tuple[int, int]:
        block, following = self._blocks[position], self._blocks[position + 1 : position + 2]
        opens = (
            block.kind == "bullet" and _COLON.search(block.text) and following and following[0].indent == block.indent
        )
        return block.indent, _DEPTH["opening bullet" if opens else block.kind]


def _is_label(block: Block) -> bool:
    is_short = len(block.text.split()) <= 3 and not is_finished(block.text)
    return block.kind == "heading" or (block.kind == "paragraph" and (is_short or bool(_BOLD.fullmatch(block.text))))


def _leads_to(outer: Block, item: Block) -> bool:
    """Only a finished sentence that points nowhere is known to be independent of the finished sentences below it."""
    if outer.kind != "paragraph":
        return True
    last = _as_lead_in(outer)
    return not (is_finished(last) and is_finished(item.text)) or _POINTS_AHEAD.search(last) is not None


def _as_lead_in(block: Block) -> str:
    if block.kind == "paragraph":
        return "".join(split_sentences(block.text)[-1:])
    return f"{' ' * block.indent}{block.marker}{block.text}"
