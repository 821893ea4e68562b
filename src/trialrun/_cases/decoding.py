"""A case file's or a prompt's text, or a message that says why its bytes cannot be trusted."""

from __future__ import annotations

import re
from itertools import islice

from trialrun._cases.source import Source, line_at, quoted
from trialrun._core.encodings import WINDOWS_1252, to_text, unix_lines
from trialrun._runtime.reporting import warn

_SAVE_AS_UTF8 = 'Save the file as UTF-8 ("CSV UTF-8" in Excel).'
_DOS_END_OF_FILE = "\x1a"
_ACCENTED_WORD = re.compile(r"\w{0,20}[^\0-\x7f][\w\x80-\uffff]{0,20}")


def decode(data: bytes, source: Source) -> str:
    if data.startswith(b"PK\x03\x04"):
        raise source.error(None, "this is a workbook or a zip archive, not text. If a workbook, rename it to .xlsx.")
    if (reading := to_text(data)) is None:
        problem = "the file is not UTF-8, UTF-16 or Windows-1252, so its encoding is unknown."
        readable = unix_lines(data.decode("utf-8", "replace")).partition("\ufffd")[0]
        raise source.error(line_at(readable, len(readable)), f"{problem} {_SAVE_AS_UTF8}")
    text, encoding = reading
    if "\0" in text:
        raise source.error(line_at(text, text.index("\0")), f"a NUL byte, which text never has. {_SAVE_AS_UTF8}")
    if encoding == WINDOWS_1252:
        _warn_of_windows_1252(text, source)
    return text.removesuffix(_DOS_END_OF_FILE)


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
