"""The `llm_ignore` patterns that cover the values which changed in a request, and nothing else in it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from trialrun._cassettes.changed_values import END, NAME_IN_A_DATE, START, Span, Value

_MOST_WORDS = 3
_REACH = 60
_MOST_PATTERNS = 6
# What may differ on the next run or the next machine: a word with a digit, a date's words and a placeholder.
_UNSTABLE = re.compile(rf"<<|>>|[^\W_]*\d[^\W_]*|{NAME_IN_A_DATE.pattern}")


class Text(NamedTuple):
    """A string of the request, as it was and as it is, with the values in it that changed."""

    old: str
    new: str
    values: list[Value]


def patterns_for(texts: list[Text]) -> list[str]:
    """`texts` are all the request's strings. There are none unless every value has one, as it would miss anyway."""
    patterns: list[str] = []
    covered: set[tuple[int, Span]] = set()
    changed = {(number, value.now) for number, text in enumerate(texts) for value in text.values}
    for number, text in enumerate(texts):
        for value in text.values:
            if (number, value.now) in covered:
                continue
            for pattern in _candidates(text, value):
                compiled = re.compile(pattern)
                hits = {(at, hit.span()) for at, each in enumerate(texts) for hit in compiled.finditer(each.new)}
                then = compiled.match(text.old, value.then[0])
                if (number, value.now) in hits and hits <= changed and then and then.span() == value.then:
                    patterns.append(pattern)
                    covered |= hits
                    break
            if (number, value.now) not in covered or len(patterns) > _MOST_PATTERNS:
                return []
    return patterns


def _candidates(text: Text, value: Value) -> Iterator[str]:
    """The plainest first, since it also finds the value where a reply repeats it in other words."""
    (start, end), (body, is_distinct) = value.now, value.shape
    if is_distinct:
        yield f"{START}{body}{END}"
    before = _UNSTABLE.split(text.new[max(start - _REACH, 0) : start])[-1]
    after = _UNSTABLE.split(text.new[end : end + _REACH])[0]
    words = [word.start() for word in re.finditer(r"(?<!\\)[^\W_]+", before)]
    openings = [f"(?<={_literal(before[at:])})" for at in reversed(words[-_MOST_WORDS:])]
    if not words and len(before) == start:
        openings.append(f"(?<=^{_literal(before)})" if before else "^")
    yield from (f"{opening}{body}{END}" for opening in openings if words)
    if following := re.match(r"[\W_]*[^\W_]+|[\W_]+", after):
        closing = f"(?={_literal(following[0])})"
        yield from (f"{opening}{body}{closing}" for opening in openings)
        if re.search(r"[^\W_]", following[0]):
            yield f"{START}{body}{closing}"
    elif end == len(text.new):
        yield from (f"{opening}{body}$" for opening in openings)
    if not words and before.strip():
        yield f"(?<={_literal(before)}){body}{END}"


def _literal(text: str) -> str:
    """With no character that an ini file or a TOML string gives a meaning to."""

    def spelt(character: str) -> str:
        if character.isalnum() or character in " _-:=/,@<>!&~":
            return character
        return f"[{character}]" if character in ".()+*?$|{}" else "[^!-~]" if character.isspace() else "."

    return "".join(map(spelt, text))
