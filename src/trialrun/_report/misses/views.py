"""What the reports say of a group of misses, and its lines as plain text."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from trialrun._core.misses import Edit
from trialrun._core.text import plural, shorten
from trialrun._core.word_diff import Span, changed_spans, changed_words
from trialrun._report.misses.groups import Group, Misses, Remedy, listed
from trialrun._results.record import TestRecord

MOST_GROUPS = 10
_MOST_EDITS = 6
# Enough to say how many values there are, in a time that does not grow with the tests.
_MOST_FORMS = 200


class Line(NamedTuple):
    """`pieces` are in turn unchanged and changed, and the first is unchanged."""

    sign: str
    pieces: list[str]

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class EditView(NamedTuple):
    """`where` is empty if it is that of the edit before, or the only place. `words` and `values` may be empty too."""

    where: str
    lines: list[Line]
    words: str
    values: str


class GroupView(NamedTuple):
    title: str
    edits: list[EditView]
    notes: list[str]
    names: str
    tests: list[TestRecord]
    remedy: Remedy


class MissesView(NamedTuple):
    """`more` is about the groups that are left out. `remedy` is for all tests, unless a group has them all."""

    title: str
    groups: list[GroupView]
    more: str
    remedy: Remedy | None


def view_of(misses: Misses, *, most_groups: int | None = MOST_GROUPS, every_edit: bool = False) -> MissesView:
    groups, several = misses.groups[:most_groups], len(misses.groups) > 1
    rest = misses.groups[len(groups) :]
    tests = len({test for group in rest for test in group.tests})
    return MissesView(
        f"{plural(len(misses.tests), 'test')} lacked a recording" + (f", for {len(misses.groups):,} reasons" * several),
        [_group(misses, group, f"({group.number}) " * several, every_edit) for group in groups],
        f"And {plural(len(rest), 'more reason')}, in {plural(tests, 'test')}" if rest else "",
        misses.remedy(misses.tests) if len(groups[0].tests) < len(misses.tests) else None,
    )


def _group(misses: Misses, group: Group, number: str, every_edit: bool) -> GroupView:
    shown = [forms for forms in group.edits if forms[0].old is not None or forms[0].new is not None]
    uncounted = [forms[0].where for forms in group.edits if forms not in shown]
    if not every_edit and len(shown) > _MOST_EDITS:
        shown, uncounted = shown[:_MOST_EDITS], [plural(len(shown) - _MOST_EDITS, "more line"), *uncounted]
    places = [forms[0].where for forms in shown]
    are_several = len({forms[0].where for forms in group.edits}) > 1
    edits = [
        _edit(forms, place if are_several and [place] != places[position - 1 : position] else "")
        for position, (forms, place) in enumerate(zip(shown, places, strict=True))
    ]
    notes = [f"And {', and '.join(uncounted)}."] if uncounted else []
    tests = group.tests
    return GroupView(
        number + group.title, edits, notes + misses.notes(group), _names(tests), tests, misses.remedy(tests)
    )


def _edit(forms: list[Edit], where: str) -> EditView:
    old, new = forms[0].old, forms[0].new
    if old is None or new is None:
        line = Line("+" if old is None else "-", ["", old or new or ""])
        return EditView(where, [line], "" if line.text.strip() else "A blank line", _values(forms))
    spans = _joined(changed_spans(old, new), old, new)
    lines = [_line("-", old, [before for before, _ in spans]), _line("+", new, [after for _, after in spans])]
    changes = [
        f"{_quoted(removed)} -> {_quoted(added)}"
        if removed and added
        else f"{'-' if removed else '+'}{_quoted(removed or added)}"
        for removed, added in ((old[slice(*before)], new[slice(*after)]) for before, after in spans)
    ]
    # Picking the words out is no help where most of the line changed.
    is_rewritten = len(changes) > 3 or 2 * sum(map(len, lines[1].pieces[1::2])) > len(new)
    return EditView(
        where, lines, "" if is_rewritten or not changes else f"Changed: {', '.join(changes)}", _values(forms)
    )


def _joined(spans: Iterable[tuple[Span, Span]], old: str, new: str) -> list[tuple[Span, Span]]:
    """Changes that would mislead if they were listed apart.

    Where words have no spaces between them, one character that two words happen to share is a part of the change. And
    from "a and b" to "a, b and c" is one change, not an addition of b and then its replacement.
    """
    joined: list[tuple[Span, Span]] = []
    for before, after in spans:
        between = old[joined[-1][0][1] : before[0]] if joined else ""
        removed, just_added = old[slice(*before)].split(), new[slice(*joined[-1][1])].split() if joined else []
        has_moved = len(between.split()) == 1 and bool(removed) and just_added[-len(removed) :] == removed
        if has_moved or (len(between) == 1 and between.isalpha()):
            (old_start, _), (new_start, _) = joined.pop()
            joined.append(((old_start, before[1]), (new_start, after[1])))
        else:
            joined.append((before, after))
    return joined


def _line(sign: str, text: str, spans: list[Span]) -> Line:
    cuts = [0, *(position for span in spans for position in span), len(text)]
    return Line(sign, [text[start:end] for start, end in itertools.pairwise(cuts)])


def _values(forms: list[Edit]) -> str:
    """So that nothing which differs between the tests goes unsaid."""
    first, *others = dict.fromkeys((edit.old if edit.new is None else edit.new) or "" for edit in forms)
    if not others:
        return ""
    differences = [changed_words(first, line) for line in others[:_MOST_FORMS]]
    ((own, _),) = Counter(" ... ".join(change.removed for change in each) for each in differences).most_common(1)
    values = [_quoted(own), *(_quoted(" ... ".join(change.added for change in each)) for each in differences[:2])]
    more = f" and {len(others) - 2:,} more" if len(others) > 2 else ""
    return f"Differs by test: {', '.join(values)}{more}"


def _quoted(words: str) -> str:
    return repr(words) if not words.strip() else f'"{shorten(words, 40)}"'


def _names(tests: list[TestRecord]) -> str:
    if len(tests) <= 2:
        return " and ".join(shorten(test.id, 120) for test in tests)
    functions = Counter(test.function for test in tests).most_common()
    names = [name if count == 1 else f"{name} ({count:,})" for name, count in functions[:2]]
    rest = len(tests) - sum(count for _, count in functions[:2])
    return listed([*names, f"{rest:,} more"] if rest else names) if len(names) > 1 else names[0]


def group_lines(group: GroupView) -> list[str]:
    """All but the title and the remedy."""
    lines = []
    for edit in group.edits:
        lines += [f"In {edit.where}:"] * bool(edit.where)
        lines += [f"{line.sign} {line.text}" for line in edit.lines]
        lines += [f"  {said}" for said in (edit.words, edit.values) if said]
    return [*lines, *(line for note in group.notes for line in note.split("\n")), f"Tests: {group.names}"]
