"""Names that every provider accepts, for tools whose own names some refuse."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Collection

_LONGEST = 64
_ACCEPTED = re.compile(rf"[A-Za-z_][A-Za-z0-9_-]{{0,{_LONGEST - 1}}}")


def aliases_for(names: Collection[str]) -> dict[str, str]:
    """By real name, for the names that need one. The order of the tools makes no difference."""
    plain = {name: re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-]|$)", "_", name) for name in names}
    uses = Counter(plain.values())
    return {
        name: alias if uses[alias] == 1 and len(alias) <= _LONGEST else _made_unique(alias, name)
        for name, alias in plain.items()
        if not _ACCEPTED.fullmatch(name)
    }


def _made_unique(alias: str, name: str) -> str:
    suffix = f"_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return alias[: _LONGEST - len(suffix)] + suffix
