"""Commands for the user to paste into a shell."""

from __future__ import annotations

import os
import re
import shlex

_IS_WINDOWS = os.name == "nt"


def command_line(*words: object) -> str:
    return " ".join(map(_for_windows if _IS_WINDOWS else shlex.quote, map(str, words)))


def _for_windows(word: str) -> str:
    """cmd.exe knows only double quotes. `subprocess.list2cmdline` would leave `&` and `|` outside them.

    An inner quote is doubled, not escaped, so that the shell still sees the rest of the word as quoted.
    """
    if re.fullmatch(r"[\w./\\:=-]+", word):
        return word
    return '"' + re.sub(r'(\\*)("|\Z)', lambda found: found[1] * 2 + found[2] * 2, word) + '"'
