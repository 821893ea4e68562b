"""Filling in the files of the templates folder."""

from __future__ import annotations

import re
from importlib.resources import files


def filled(template: str, /, **values: str) -> str:
    """In one pass, so that no value is taken for a blank. A blank is `@@{name}`, as workflows use `${name}`."""
    text = files("trialrun._authoring").joinpath("templates", f"{template}.txt").read_text(encoding="utf-8")
    return re.sub(r"@@\{(\w+)\}", lambda blank: values[blank[1]], text)
