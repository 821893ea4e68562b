"""Sorting a test's parameters into its variant, which is what is being compared, and its case."""

from __future__ import annotations

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import pytest

from trialrun._core.errors import UsageError
from trialrun._core.text import shorten, suggest
from trialrun._plugin.compared_models import MODEL_FLAG
from trialrun._plugin.marker import SIBLINGS, label_of
from trialrun._tap.redaction import redact

_USUAL_NAMES = ("model", "system_prompt", "prompt_name", "skill", "server", "version", MODEL_FLAG)
_LABEL_LENGTH = 60
# On a function's first case: for each parameter, its different values by label.
_NAMESAKES = pytest.StashKey[dict[str, dict[str, list[object]]]]()


class Variants:
    def __init__(self) -> None:
        self._names: dict[tuple[int, object], list[str]] = {}
        self._sizes: dict[tuple[int, object], Counter[object]] = {}

    def describe(self, item: pytest.Item, compare: Sequence[str] | None) -> dict[str, Any]:
        # Node ids on the command line leave the other cases out of the run, but not out of this list.
        family = item.stash.get(SIBLINGS, [item])
        key = (id(family[0]), compare and tuple(compare))
        if key not in self._names:
            self._names[key] = names = _compared(item, family, compare)
            self._sizes[key] = Counter(tuple(_split(each, names)[0].items()) for each in family)
        variant, case = _split(item, self._names[key])
        parent = item.parent.nodeid if item.parent else ""
        return {
            "function": redact(f"{parent}::{getattr(item, 'originalname', item.name)}"),
            "case": case,
            "variant": variant,
            "cases_in_set": self._sizes[key][tuple(variant.items())],
        }


def check_compare(item: pytest.Item, compare: object) -> None:
    """A module's or class's marker may name a parameter that only some of its tests have."""
    if not isinstance(compare, list | tuple) or not all(isinstance(name, str) for name in compare):
        raise UsageError(f'compare takes a list of parameter names, such as ["prompt"], but got {compare!r}.')
    params = _params(item)
    is_own = any(marker.name == "llm" and "compare" in marker.kwargs for marker in item.own_markers)
    if is_own and (unknown := [name for name in compare if name not in params]):
        raise UsageError(
            f"compare names {unknown[0]!r}, which this test is not parametrized on.{suggest(unknown[0], params)}"
        )


def _params(item: pytest.Item) -> dict[str, object]:
    return getattr(getattr(item, "callspec", None), "params", {})


def _compared(item: pytest.Item, family: list[pytest.Item], compare: Sequence[str] | None) -> list[str]:
    if compare is not None:
        return [name for name in _params(item) if name in (*compare, MODEL_FLAG)]
    return [
        name
        for name in _params(item)
        if name in _USUAL_NAMES or any(label_of(_params(each).get(name)) for each in family)
    ]


def _split(item: pytest.Item, compared: list[str]) -> tuple[dict[str, str], str]:
    if not compared:
        return {}, redact(item.callspec.id) if hasattr(item, "callspec") else ""
    params, variant, case = _params(item), {}, []
    for names, given_id in _groups(item):
        if not set(names) & set(compared):
            case.append(given_id or "-".join(_label(params[name]) for name in names))
        elif len(names) == 1 and given_id and not re.fullmatch(rf"{names[0]}\d+", given_id):
            variant[names[0]] = _label(given_id)
        else:
            variant |= {name: _distinct_label(item, name) for name in names if name in compared}
            case += [_label(params[name]) for name in names if name not in compared]
    if MODEL_FLAG in variant:
        del variant[MODEL_FLAG]
        variant["llm_model" if "model" in variant else "model"] = _label(params[MODEL_FLAG])
    return dict(sorted(variant.items())), redact("-".join(case))


def _groups(item: Any) -> Iterator[tuple[list[str], str | None]]:
    """The names of each `parametrize`, with its part of the test's id. pytest keeps no link between the two."""
    together: dict[str, tuple[str, ...]] = {}
    for marker in item.iter_markers("parametrize"):
        given = marker.args[0] if marker.args else marker.kwargs["argnames"]
        names = [name.strip() for name in given.split(",") if name.strip()] if isinstance(given, str) else list(given)
        together |= dict.fromkeys(names, tuple(names))
    groups = list(dict.fromkeys(together.get(name, (name,)) for name in _params(item)))
    ids = getattr(item.callspec, "_idlist", ())
    return zip(map(list, groups), ids if len(ids) == len(groups) else [None] * len(groups), strict=True)


def _distinct_label(item: pytest.Item, name: str) -> str:
    """Two agents, say, may go by one name, and their trials must not be pooled."""
    value = _params(item)[name]
    if label_of(value) is None:
        return _label(value)
    first = item.stash.get(SIBLINGS, [item])[0]
    known = first.stash.setdefault(_NAMESAKES, {})
    if name not in known:
        known[name] = defaultdict(list)
        for other in (_params(each).get(name) for each in item.stash.get(SIBLINGS, [item])):
            if label_of(other) and not any(_alike(other, seen) for seen in known[name][_label(other)]):
                known[name][_label(other)].append(other)
    namesakes = known[name][_label(value)]
    number = next(number for number, other in enumerate(namesakes, 1) if _alike(value, other))
    return f"{_label(value)}-{number}" if len(namesakes) > 1 else _label(value)


def _alike(first: object, second: object) -> bool:
    return first is second or (type(first) is type(second) and vars(first) == vars(second))


def _label(value: object) -> str:
    # An address in a repr would differ between workers.
    text = label_of(value) or getattr(value, "__name__", None) or re.sub(r" at 0x[0-9a-fA-F]+", "", str(value))
    text = " ".join(redact(str(text)).split())
    digest = hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:6]
    return text if len(text) <= _LABEL_LENGTH else f"{shorten(text, _LABEL_LENGTH - 7)} {digest}"
