"""The owner of a cassette, and what its name has in common with another's."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from trialrun._core.redaction import redact
from trialrun._plugin.collect.owners import from_root, function_of
from trialrun._results.golden import golden_path

# The parts of a name that two names may share.
Likeness = tuple[object, ...]


class Name(NamedTuple):
    cassette: Path
    # Within its module.
    owner: str

    @property
    def module(self) -> Path:
        """A guess at its suffix, as a module that is gone has left only its stem."""
        return module_of(self.cassette)

    @property
    def golden(self) -> Path:
        return golden_path(self.module)

    def shown(self, root: Path) -> str:
        return redact(f"{from_root(self.module, root)}::{self.owner}")

    def likenesses(self) -> list[Likeness | None]:
        """From the most telling to none at all, which every name shares. None where this name lacks the part."""
        folder, function = self.cassette.parent, function_of(self.owner)
        case, method = self.owner[len(function) :], function.rpartition("::")[2]
        return [
            ("file name and id", folder.name, self.owner),
            ("id", self.owner),
            ("module, method and case", folder, method, case),
            ("method and case", method, case),
            ("module and case", folder, case) if case else None,
            ("case", case) if case else None,
            ("module and function", folder, function),
            ("method", method),
            (),
        ]


def module_of(cassette: Path) -> Path:
    return cassette.parents[3] / f"{cassette.parent.name}.py"


def hash_of(cassette: Path) -> str:
    """That of its owner's name, with any secret spelt out."""
    return cassette.stem[-10:]
