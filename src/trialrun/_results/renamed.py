"""What renames mean for a run as a whole. A test knows only of its own, and a shard of its tests'."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Iterable

from trialrun._results.golden import owner_of
from trialrun._results.record import TestRecord


def discount_orphans(tests: Iterable[TestRecord], renamed: Iterable[TestRecord]) -> None:
    """The baselines that `renamed` found were counted as no test's before they ran."""
    formers = {former.cassette: former for test in renamed if test.golden and (former := test.golden.renamed_from)}
    found = Counter[tuple[str, str]]()
    for former in formers.values():
        folder, module = posixpath.split(former.file.removesuffix(".json"))
        # A module that is gone is counted as a whole, or by function.
        for key in ((former.file, former.function), (folder, module), (folder, f"{module}::{former.function}")):
            found[key] += former.baselines
    for test in tests if found else ():
        if (golden := test.golden) is not None:
            folder = posixpath.dirname(golden.file)
            left = {name: n - (found[golden.file, name] or found[folder, name]) for name, n in golden.orphans.items()}
            golden.orphans = {name: count for name, count in left.items() if count > 0}


def shared_cassette(tests: Iterable[TestRecord]) -> str | None:
    """Shards, and workers on different hosts, cannot keep each other from taking the same orphan."""
    takers: dict[str, tuple[tuple[str, str], str]] = {}
    for test in tests:
        if (golden := test.golden) is not None and golden.renamed_from is not None:
            owner = golden.file, owner_of(golden.name)
            first, first_id = takers.setdefault(golden.renamed_from.cassette, (owner, test.id))
            if first != owner:
                return (
                    f"{first_id} and {test.id} both took a cassette of {golden.renamed_from.function}, and tests never "
                    "share a reply. Run both on one machine with --llm-mode=auto, which records one of them anew."
                )
    return None
