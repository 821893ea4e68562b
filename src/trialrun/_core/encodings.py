"""From the bytes of a file that a person saved to its text."""

from __future__ import annotations

import math

WINDOWS_1252 = "cp1252"
# In order of preference. Plain utf_16 and utf_32 fit only a file with a byte-order mark.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", WINDOWS_1252, "utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"]


def to_text(data: bytes) -> tuple[str, str] | None:
    """The text and the name of its encoding, or None if none fits."""
    from charset_normalizer import from_bytes

    # The library scores text by how much it looks like prose, which test cases often don't: its `best()` takes some
    # valid UTF-8 for Windows-1252. With no threshold it lists every encoding that fits, and we take the first choice.
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    readings = [(str(each), each.encoding) for match in matches for each in (match, *match.submatch)]
    best = max(readings, key=lambda reading: _preference(*reading), default=None)
    return (unix_lines(best[0]).lstrip("\ufeff"), best[1]) if best and _preference(*best)[0] else None


def _preference(text: str, encoding: str) -> tuple[bool, bool, bool, int, int]:
    """Nearly any even number of bytes fits UTF-16, but only real UTF-16 then shows ASCII, such as line ends."""
    ascii_count = len(text.encode("ascii", "ignore"))
    is_plausible = not encoding.endswith(("_le", "_be")) or (ascii_count > 1 and text[0] != "\ufffe")
    return is_plausible, "\0" not in text, encoding == "utf_8", ascii_count, -_ENCODINGS.index(encoding)


def unix_lines(text: str) -> str:
    """A checkout on Windows must not change a prompt."""
    # CR CR LF is what Python's csv module writes on Windows when the file was opened without newline="".
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
