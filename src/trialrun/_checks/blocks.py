"""Cutting Markdown or plain text into paragraphs, list items, headings and table rows."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from trialrun._checks.ordinals import opens_with_month

Kind = Literal["heading", "paragraph", "numbered", "lettered", "bullet", "row"]

_MARKER = re.compile(
    r"(?:(?P<bullet>[-*+\u2022>])|\(?(?P<numbered>\d{1,2})[.)]|(?P<lettered>\(?[a-z]\))|(?P<heading>#{1,6}))\s+"
)
_KINDS: tuple[Kind, ...] = ("heading", "numbered", "lettered", "bullet")
_MORE_THAN = re.compile(r">\s+[$\u20ac\u00a3]?\d+(?![.)]\s)")


@dataclass
class Block:
    """`marker` is the list or heading marker that was taken off the first of `lines`."""

    kind: Kind
    indent: int
    marker: str
    lines: list[str]
    after_blank: bool
    is_fenced: bool

    @property
    def text(self) -> str:
        return " ".join(self.lines)


def split_blocks(text: str) -> list[Block]:
    """A line that was only wrapped belongs to the block before it."""
    blocks: list[Block] = []
    continues, after_blank, is_fenced = False, True, False
    for raw in text.splitlines():
        line = raw.strip()
        marker = _MARKER.match(line)
        if line and continues and not marker and not line.startswith("|"):
            blocks[-1].lines.append(line)
        elif line:
            indent = len(raw.expandtabs(4)) - len(raw.expandtabs(4).lstrip())
            unmarked: Kind = "row" if line.startswith("|") else "paragraph"
            kind = next((kind for kind in _KINDS if marker and marker[kind]), unmarked)
            taken = marker[0] if marker else ""
            blocks.append(Block(kind, indent, taken, [line.removeprefix(taken)], after_blank, is_fenced))
        is_fenced ^= line.count("```") == 1
        continues, after_blank = bool(line) and not line.startswith(("#", "|")), not line
    _restore_facts(blocks)
    return blocks


def _restore_facts(blocks: list[Block]) -> None:
    """Put back what only looked like a marker: a number that counts no list, a day of the month, or "more than"."""
    numbered = [(block, int(re.sub(r"\D", "", block.marker))) for block in blocks if block.kind == "numbered"]
    counting: set[int] = set()
    latest: dict[int, int] = {}
    for position, (block, number) in enumerate(numbered):
        # Markdown lets every item be number 1.
        if (earlier := latest.get(number - 1, latest.get(1) if number == 1 else None)) is not None:
            counting |= {earlier, position}
        elif number == 1 and ")" in block.marker:
            counting.add(position)
        latest[number] = position
    facts = [block for at, (block, _) in enumerate(numbered) if at not in counting or opens_with_month(block.text)]
    for block in [*facts, *(block for block in blocks if _MORE_THAN.match(block.marker + block.text))]:
        block.lines[0], block.marker = block.marker + block.lines[0], ""
