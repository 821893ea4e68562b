"""Data for the scripts, with each distinct value stored once. `scripts/data.js` reads it.

Trials repeat their prompts and tools, so this keeps the file small, and lets a search read each text only once.
"""

from __future__ import annotations

import json
import math

from trialrun._core.text import printable


def pack(value: object) -> str:
    """JSON that is safe inside a `<script>` element: `shapes`, `pool` and the position of the `root`.

    An item of the pool is a scalar, or a shape's position (-1 for a list) and then the positions of its members,
    which all come before it. A shape is an object's keys.
    """
    pool = _Pool()
    root = pool.add(value)
    packed = {"shapes": list(pool.shapes), "pool": pool.items, "root": root}
    return json.dumps(packed, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


class _Pool:
    def __init__(self) -> None:
        self.items: list[object] = []
        self.shapes: dict[tuple[str, ...], int] = {}
        self._positions: dict[object, int] = {}

    def add(self, value: object) -> int:
        if isinstance(value, dict):
            value = (self.shapes.setdefault(tuple(value), len(self.shapes)), *map(self.add, value.values()))
        elif isinstance(value, list):
            value = (-1, *map(self.add, value))
        elif isinstance(value, float) and not math.isfinite(value):
            value = None
        # To a dict, True and 1 are the same key.
        key = (bool, value) if isinstance(value, bool) else value
        position = self._positions.setdefault(key, len(self.items))
        if position == len(self.items):
            self.items.append(printable(value) if isinstance(value, str) else value)
        return position
