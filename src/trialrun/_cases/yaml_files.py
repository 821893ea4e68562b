"""YAML: a list of cases, a mapping with such a list under `cases`, or a case in each of several documents."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import yaml
from yaml.reader import ReaderError

from trialrun._cases.source import Entry, Source, line_at
from trialrun._cases.yaml_values import Builder, LinedList, line_of
from trialrun._core.errors import UsageError


def read_yaml(text: str, source: Source) -> Iterator[Entry]:
    events = yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    builder = Builder(events, source)
    try:
        for entry in _entries(events, builder, source):
            yield entry._replace(case=_copied(entry.case))
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, source) from None
    except ReaderError as error:
        character = chr(error.character) if isinstance(error.character, int) else error.character
        line = line_at(text, max(text.find(character), 0))
        raise source.error(line, f"YAML forbids the character {character!r}. Delete it, or escape it.") from None


def _entries(events: Iterator[yaml.Event], builder: Builder, source: Source) -> Iterator[Entry]:
    documents = 0
    bare_mapping: Entry | None = None
    for event in events:
        if not isinstance(event, yaml.NodeEvent) or (isinstance(event, yaml.ScalarEvent) and not event.value):
            continue
        documents += 1
        if isinstance(event, yaml.SequenceStartEvent):
            yield from (Entry(source, line_of(child), builder.value(child)) for child in builder.children(event))
            continue
        whole = Entry(source, line_of(event), builder.value(event))
        if isinstance(whole.case, dict) and isinstance(listed := whole.case.get("cases"), LinedList):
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
