"""From a file's bytes to its text, whichever program saved it."""

from __future__ import annotations

import math
import re
from itertools import islice
from typing import TYPE_CHECKING

from trialrun._cases.source import Source, line_at, quoted
from trialrun._core.errors import UsageError
from trialrun._runtime.reporting import warn

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

# In order of preference. Plain utf_16 and utf_32 are tried only on a file with a byte-order mark.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"]
_SAVE_AS_UTF8 = 'Save the file as UTF-8 ("CSV UTF-8" in Excel).'
_DOS_END_OF_FILE = "\x1a"
_ACCENTED_WORD = re.compile(r"\w{0,20}[^\0-\x7f][\w\x80-\uffff]{0,20}")
_UTF8_CHARACTER = re.compile(rb"[\xc2-\xc5\xd0\xd1][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|\xf0[\x90-\xbf][\x80-\xbf]{2}")


def decode(data: bytes, source: Source) -> str:
    """Line ends become LF, also inside values: a checkout on Windows must not change a prompt."""
    from charset_normalizer import from_bytes

    if data.startswith(b"PK\x03\x04"):
        raise source.error(None, "this is a workbook or a zip archive, not text. If a workbook, rename it to .xlsx.")
    # The library scores text by how much it looks like prose, and test cases often don't. With no threshold it lists
    # every encoding that fits the bytes. A `charset=` in the file is part of some case, not a declaration.
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    # It groups readings by their hash, which can be equal for different text, so `submatch` may hold the right one.
    readings = [each for match in matches for each in (match, *match.submatch) if _is_plausible(each)]
    match = max(readings, key=_rank, default=None)
    if match is None or match.encoding == "cp1252":
        _refuse_partial_utf8(data, source)
    if match is None:
        raise _not_utf8(data, source, "the file is not UTF-8, UTF-16 or Windows-1252, so its encoding is unknown.")
    text = unix_lines(str(match)).lstrip("\ufeff").removesuffix(_DOS_END_OF_FILE)
    if "\0" in text:
        raise source.error(line_at(text, text.index("\0")), f"a NUL byte, which text never has. {_SAVE_AS_UTF8}")
    if match.encoding == "cp1252":
        _warn_of_windows_1252(text, source)
    return text


def unix_lines(text: str) -> str:
    # CR CR LF is what Python's csv module writes on Windows when the file was opened without newline="".
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _is_plausible(match: CharsetMatch) -> bool:
    """Nearly any even number of bytes fits UTF-16, but only real UTF-16 then shows ASCII, such as line ends.

    U+FFFE is a byte-order mark read the wrong way round.
    """
    return not match.encoding.endswith(("_le", "_be")) or (_ascii_count(match) > 1 and str(match)[0] != "\ufffe")


def _rank(match: CharsetMatch) -> tuple[bool, bool, int, int]:
    """Replaces the library's `best()`, which reads some valid UTF-8 as Windows-1252, and some of that as UTF-16."""
    return "\0" not in str(match), match.encoding == "utf_8", _ascii_count(match), -_ENCODINGS.index(match.encoding)


def _ascii_count(match: CharsetMatch) -> int:
    return len(str(match).encode("ascii", "ignore"))


def _refuse_partial_utf8(data: bytes, source: Source) -> None:
    """Reading two joined files as Windows-1252 would garble the one that is UTF-8.

    Other text forms a UTF-8 character by chance, but seldom at its first accent or throughout a line.
    """
    if _UTF8_CHARACTER.search(data):
        lenient = data.decode("utf-8", "replace")
        parts = [lenient.partition("\ufffd")[0], *lenient.split("\n")]
        if any(not part.isascii() and "\ufffd" not in part for part in parts):
            raise _not_utf8(data, source, "the file is UTF-8 in places, but not here. Retype it.")


def _not_utf8(data: bytes, source: Source, problem: str) -> UsageError:
    before = unix_lines(data.decode("utf-8", "replace").partition("\ufffd")[0])
    return source.error(line_at(before, len(before)), f"{problem} {_SAVE_AS_UTF8}")


def _warn_of_windows_1252(text: str, source: Source) -> None:
    """Other code pages fit Windows-1252 too, so only the author can tell whether the accents came out right."""
    words = (word[0] for line in text.split("\n") if not line.isascii() for word in _ACCENTED_WORD.finditer(line))
    sample = list(dict.fromkeys(islice(words, 100)))[:5]
    warn(
        source.message(
            None,
            f"the file is not UTF-8, so it was read as Windows-1252, which gives {', '.join(map(quoted, sample))}. "
            f"If that looks wrong, it is in another encoding and your tests get garbled text. {_SAVE_AS_UTF8}",
        )
    )
