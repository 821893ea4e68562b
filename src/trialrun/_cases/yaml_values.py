"""Building plain values from YAML's parser events.

PyYAML's own constructors keep the last of two equal keys and put no bound on depth or aliases.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from trialrun._cases.limits import MAX_ALIASED_CHARACTERS, MAX_ALIASED_VALUES, MAX_DEPTH
from trialrun._cases.source import Source, quoted
from trialrun._cases.yaml_scalars import STANDARD_TAG, plain_value, tagged_value
from trialrun._core.errors import UsageError

_COLLECTION_TAGS = (None, "!", f"{STANDARD_TAG}map", f"{STANDARD_TAG}seq")


class _Anchor(NamedTuple):
    value: Any
    values: int
    characters: int
    height: int


class LinedList(list[Any]):
    """A list that knows the line of each item."""

    def __init__(self) -> None:
        self.lines: list[int] = []


def line_of(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 1


class Builder:
    """An alias shares its anchor's value, so that a bomb is counted and refused before anything is copied."""

    def __init__(self, events: Iterator[yaml.Event], source: Source) -> None:
        self._events = events
        self._source = source
        self._anchors: dict[str, _Anchor] = {}
        self._values = self._characters = self._deepest = 0
        self._aliased_values = self._aliased_characters = 0

    def children(self, start: yaml.Event) -> Iterator[yaml.Event]:
        """The first event of each value in the collection that has just started."""
        if (tag := getattr(start, "tag", None)) not in _COLLECTION_TAGS:
            raise self._bad_tag(start, str(tag))
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def value(self, event: yaml.Event, depth: int = 1) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._aliased(event, depth)
        anchor = getattr(event, "anchor", None)
        if anchor is None:
            return self._built(event, depth)
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = depth - 1
        value = self._built(event, depth)
        height = self._deepest - depth + 1
        self._anchors[anchor] = _Anchor(value, self._values - values, self._characters - characters, height)
        self._deepest = max(deepest, self._deepest)
        return value

    def _key(self, event: yaml.Event, taken: dict[str, Any]) -> str:
        if not isinstance(event, yaml.ScalarEvent):
            raise self._error(event, "a key must be plain text. Put quotes around a value that starts with { or [.")
        if event.value in taken:
            raise self._source.repeated_key(line_of(event), event.value)
        self._characters += len(event.value)
        return event.value

    def _built(self, event: yaml.Event, depth: int) -> Any:
        self._values += 1
        if isinstance(event, yaml.ScalarEvent):
            return self._scalar(event)
        self._reach(depth, event)
        if isinstance(event, yaml.SequenceStartEvent):
            items = LinedList()
            for child in self.children(event):
                items.lines.append(line_of(child))
                items.append(self.value(child, depth + 1))
            return items
        return self._mapping(event, depth)

    def _scalar(self, event: yaml.ScalarEvent) -> Any:
        self._characters += len(event.value)
        if event.tag is None:
            return event.value if event.style else plain_value(event.value)
        try:
            return tagged_value(event.value, event.tag)
        except ValueError:
            raise self._bad_tag(event, event.tag) from None

    def _mapping(self, start: yaml.Event, depth: int) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        merge = None
        for event in self.children(start):
            key = self._key(event, fields)
            fields[key] = self.value(next(self._events), depth + 1)
            if key == "<<" and not getattr(event, "style", None):
                merge = event
        return self._merged(fields, merge) if merge else fields

    def _merged(self, fields: dict[str, Any], event: yaml.Event) -> dict[str, Any]:
        given = fields.pop("<<")
        for defaults in given if isinstance(given, list) else [given]:
            if not isinstance(defaults, dict):
                raise self._error(event, "<< merges mappings only. Give it an alias of one, such as <<: *defaults.")
            for key, value in defaults.items():
                fields.setdefault(key, value)
        return fields

    def _aliased(self, event: yaml.AliasEvent, depth: int) -> Any:
        anchor = self._anchors.get(event.anchor or "")
        if anchor is None:
            raise self._error(
                event, f"*{event.anchor} refers to no finished anchor above it. If it is text, put it in quotes."
            )
        self._reach(depth + anchor.height - 1, event)
        self._values += anchor.values
        self._characters += anchor.characters
        self._aliased_values += anchor.values
        self._aliased_characters += anchor.characters
        if self._aliased_values > MAX_ALIASED_VALUES or self._aliased_characters > MAX_ALIASED_CHARACTERS:
            raise self._error(
                event,
                f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values or {MAX_ALIASED_CHARACTERS:,} "
                "characters. Keep what the cases share in the test instead.",
            )
        return anchor.value

    def _reach(self, depth: int, event: yaml.Event) -> None:
        if depth > MAX_DEPTH:
            raise self._source.too_deep(line_of(event))
        self._deepest = max(self._deepest, depth)

    def _bad_tag(self, event: yaml.Event, tag: str) -> UsageError:
        shown = quoted(tag.replace(STANDARD_TAG, "!!"))
        return self._error(
            event, f"the tag {shown} cannot be used here. Remove it, or if it is text, put it in quotes."
        )

    def _error(self, event: yaml.Event, message: str) -> UsageError:
        return self._source.error(line_of(event), message)
