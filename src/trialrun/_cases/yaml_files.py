"""YAML: a list of cases, a mapping with such a list under `cases`, or a case in each of several documents."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from copy import copy
from typing import Any, NamedTuple

import yaml
from yaml.reader import ReaderError

from trialrun._cases.limits import MAX_ALIASED_CHARACTERS, MAX_ALIASED_VALUES, MAX_DEPTH
from trialrun._cases.source import Entry, Source, line_at, quoted
from trialrun._core.errors import UsageError

_TAG = "tag:yaml.org,2002:"
_NUMBER_TYPES = {"int": int, "float": float}


def read_yaml(text: str, source: Source) -> Iterator[Entry]:
    try:
        for entry in _entries(_Loader(text, source), source):
            yield entry._replace(case=_copied(entry.case))
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, source) from None
    except ReaderError as error:
        character = chr(error.character) if isinstance(error.character, int) else error.character
        line = line_at(text, max(text.find(character), 0))
        raise source.error(line, f"YAML forbids the character {character!r}. Delete it, or escape it.") from None


def _entries(loader: _Loader, source: Source) -> Iterator[Entry]:
    documents = 0
    bare_mapping: Entry | None = None
    while event := loader.peek_event():
        if not isinstance(event, yaml.NodeEvent) or (isinstance(event, yaml.ScalarEvent) and not event.value):
            loader.get_event()
            continue
        documents += 1
        if isinstance(event, yaml.SequenceStartEvent):
            # One case at a time, as the nodes of a whole file take several times the memory of its cases.
            loader.check_tag(loader.get_event())
            while not loader.check_event(yaml.SequenceEndEvent):
                yield loader.next_entry()
            continue
        whole = loader.next_entry()
        if isinstance(whole.case, dict) and isinstance(listed := whole.case.get("cases"), _ListWithLines):
            yield from (Entry(source, line, case) for line, case in zip(listed.lines, listed, strict=True))
        else:
            bare_mapping = whole
            yield whole
    if bare_mapping and documents == 1:
        raise bare_mapping.error(
            "this is one mapping, not a list. Start each case with `- `, or list them under `cases:`."
        )


def _copied(value: Any) -> Any:
    """Plain lists, and nothing shared: a test that changes its case must not change others with the same anchor."""
    if isinstance(value, dict):
        return {key: _copied(each) for key, each in value.items()}
    return [_copied(each) for each in value] if isinstance(value, list) else value


def _syntax_error(error: yaml.MarkedYAMLError, source: Source) -> UsageError:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    if "nesting depth" in str(error.problem):
        return source.too_deep(line)
    context = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
    return source.error(
        line,
        f"not valid YAML: {error.problem}{context}. Use plain spaces, not tabs or no-break spaces, "
        "and put quotes around a value that contains `: ` or starts with punctuation.",
    )


def _line(place: yaml.Event | yaml.Node) -> int:
    return place.start_mark.line + 1 if place.start_mark else 1


class _ListWithLines(list[Any]):
    lines: list[int]


class _Size(NamedTuple):
    """What a node amounts to once its aliases are expanded."""

    values: int
    characters: int
    depth: int


class _Loader(yaml.SafeLoader):
    """A SafeLoader with fewer types, which also refuses repeated keys, deep nesting and alias bombs."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012
    check_event: Callable[..., bool]
    peek_event: Callable[[], Any]
    get_event: Callable[[], Any]
    resolve: Callable[..., str]

    def __init__(self, text: str, source: Source) -> None:
        super().__init__("")
        # libyaml parses many times faster, but CSafeLoader builds its nodes in C, where no limit can be checked.
        parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)(text)
        self.check_event, self.peek_event, self.get_event = parser.check_event, parser.peek_event, parser.get_event
        self._source = source
        self._depth = self._aliased_values = self._aliased_characters = 0
        self._anchored: dict[str, yaml.Node] = {}
        self._sizes: dict[yaml.Node, _Size] = {}

    def next_entry(self) -> Entry:
        node = self.compose_node(None, None)
        return Entry(self._source, _line(node), self.construct_document(node))

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        if index is None and isinstance(parent, yaml.MappingNode):
            return self._key()
        event = self.peek_event()
        if isinstance(event, yaml.AliasEvent):
            return self._aliased(self.get_event())
        if self._depth == MAX_DEPTH and not isinstance(event, yaml.ScalarEvent):
            raise self._source.too_deep(_line(event))
        self.check_tag(event)
        # PyYAML would refuse an anchor that is defined again, which YAML allows, and accept a value inside itself.
        anchor, event.anchor = event.anchor, None
        self._depth += 1
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if anchor is not None:
            self._anchored[anchor] = node
            self._sizes[node] = self._size(node)
        return node

    def check_tag(self, event: Any) -> None:
        """Refuse an explicit tag unless it names a plain type that fits the value."""
        if event.tag is None:
            return
        kind = event.tag.removeprefix(_TAG)
        if isinstance(event, yaml.ScalarEvent) and self._fits(kind, event.value):
            event.tag = _TAG + kind.replace("!", "str")
        elif isinstance(event, yaml.CollectionStartEvent) and kind in ("!", "map", "seq"):
            event.tag = None
        else:
            shown = quoted(event.tag.replace(_TAG, "!!"))
            raise self._source.error(
                _line(event), f"the tag {shown} cannot be used here. Remove it, or if it is text, put it in quotes."
            )

    def _fits(self, kind: str, text: str) -> bool:
        if kind not in _NUMBER_TYPES:
            return kind in ("!", "str") or _TAG + kind == self.resolve(yaml.ScalarNode, text, (True, False))
        try:
            _NUMBER_TYPES[kind](text)
        except ValueError:
            return False
        return True

    def _key(self) -> yaml.ScalarNode:
        if not self.check_event(yaml.ScalarEvent):
            raise self._source.error(
                _line(self.peek_event()), "a key must be plain text. Put quotes around a value that starts with { or [."
            )
        event = self.get_event()
        return yaml.ScalarNode(_TAG + "str", event.value, event.start_mark, style=event.style)

    def _aliased(self, event: Any) -> yaml.Node:
        if event.anchor not in self._anchored:
            raise self._source.error(
                _line(event),
                f"*{event.anchor} refers to no finished anchor above it. If it is text, put it in quotes.",
            )
        size = self._sizes[self._anchored[event.anchor]]
        if self._depth + size.depth > MAX_DEPTH:
            raise self._source.too_deep(_line(event))
        self._aliased_values += size.values
        self._aliased_characters += size.characters
        if self._aliased_values > MAX_ALIASED_VALUES or self._aliased_characters > MAX_ALIASED_CHARACTERS:
            raise self._source.error(
                _line(event),
                f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values or {MAX_ALIASED_CHARACTERS:,} "
                "characters. Keep what the cases share in the test instead.",
            )
        # An error about a case that is an alias names the alias's line, not the anchor's.
        node = copy(self._anchored[event.anchor])
        node.start_mark = event.start_mark
        self._sizes[node] = size
        return node

    def _size(self, node: yaml.Node) -> _Size:
        if node in self._sizes:
            return self._sizes[node]
        if isinstance(node, yaml.ScalarNode):
            return _Size(1, len(node.value), 0)
        pairs = node.value if isinstance(node, yaml.MappingNode) else []
        sizes = [self._size(child) for child in [value for _, value in pairs] or node.value]
        return _Size(
            1 + sum(size.values for size in sizes),
            sum(len(key.value) for key, _ in pairs) + sum(size.characters for size in sizes),
            1 + max((size.depth for size in sizes), default=0),
        )

    def construct_fields(self, node: yaml.MappingNode) -> dict[str, Any]:
        """Merged keys come last, where PyYAML puts them first. A prompt that prints its case depends on the order."""
        fields: dict[str, Any] = {}
        merge = None
        for key, value in node.value:
            if key.value in fields:
                raise self._source.repeated_key(_line(key), key.value)
            fields[key.value] = self.construct_object(value)
            if key.value == "<<" and not key.style:
                merge = key
        if merge:
            given = fields.pop("<<")
            for defaults in given if isinstance(given, list) else [given]:
                if not isinstance(defaults, dict):
                    raise self._source.error(
                        _line(merge), "<< merges mappings only. Give it an alias of one, such as <<: *defaults."
                    )
                fields.update({key: value for key, value in defaults.items() if key not in fields})
        return fields

    def construct_list(self, node: yaml.SequenceNode) -> _ListWithLines:
        items = _ListWithLines(self.construct_sequence(node))
        items.lines = [_line(child) for child in node.value]
        return items


def _float_if_exact(_: _Loader, node: yaml.Node) -> float | str:
    number = float(node.value)
    return number if repr(number) == node.value else str(node.value)


# A plain scalar gets a type only when that loses nothing of what was typed, so `no`, `007` and `1.10` stay text.
for _tag, _pattern, _first_characters in [
    (_TAG + "null", r"~|null|Null|NULL|", [*"~nN", ""]),
    (_TAG + "bool", r"true|True|TRUE|false|False|FALSE", "tTfF"),
    (_TAG + "int", r"0|-?[1-9][0-9]{0,99}", "-0123456789"),
    ("!float-if-exact", r"-?[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?", "-0123456789"),
]:
    _Loader.add_implicit_resolver(_tag, re.compile(rf"(?:{_pattern})\Z"), _first_characters)
_Loader.add_constructor("!float-if-exact", _float_if_exact)
# PyYAML follows YAML 1.1, in which `!!int 010` is eight.
_Loader.add_constructor(_TAG + "int", lambda _, node: int(node.value))
_Loader.add_constructor(_TAG + "float", lambda _, node: float(node.value))
_Loader.add_constructor(_TAG + "map", _Loader.construct_fields)
_Loader.add_constructor(_TAG + "seq", _Loader.construct_list)
