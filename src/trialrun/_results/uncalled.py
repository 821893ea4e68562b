"""Compared models that were never called, as when the code under test names a model of its own."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from trialrun._results.record import SharedCalls, TestRecord, by_function_and_variant, every_call

# The role and the model of each call.
_Asked = frozenset[tuple[str, str]]


def uncalled_models(tests: list[TestRecord], shared: Sequence[SharedCalls] = ()) -> dict[tuple[str, str], str]:
    """The model that each such function and variant claims, by `group_of`.

    An app may know a model by another name, so it is not enough that no request names it. The variant must also have
    asked the very models that a rival did.
    """
    in_fixtures = {call.model for owner in shared for call in owner.calls if call.role == "subject"}
    rivals: dict[tuple[str, str], list[tuple[tuple[str, str], str, _Asked]]] = defaultdict(list)
    for group, cases in by_function_and_variant(test for test in tests if test.variant).items():
        if any(test.score is not None for test in cases):
            asked: _Asked = frozenset((call.role, call.model) for call in every_call(cases, []))
            for dimension in ("model", "llm_model"):
                if label := cases[0].variant.get(dimension):
                    rivals[group[0], dimension].append((group, label, asked))
    uncalled = {}
    for variants in rivals.values():
        for group, label, asked in variants:
            subjects = {model for role, model in asked if role == "subject"} or in_fixtures
            alike = [other for _, other, theirs in variants if other != label and theirs == asked]
            # A parameter named `model` may hold something else, such as a pydantic class.
            is_a_model = re.match(r"[\w-]+:", label) or any(_names(other, subjects) for other in alike)
            if subjects and alike and is_a_model and not _names(label, subjects):
                uncalled[group] = label
    return uncalled


def _names(label: str, models: Iterable[str]) -> bool:
    """A long label is cut short, and then only its start can be compared."""
    start, is_cut, _ = label.partition("... ")
    if is_cut and any(model.startswith(start.partition(":")[2] or start) for model in models):
        return True
    return any(re.search(rf"(?<![\w.-]){re.escape(model)}(?![\w.-])", label) for model in models)
