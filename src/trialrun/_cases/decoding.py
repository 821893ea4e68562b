"""From a file's bytes to its text, whichever program saved it."""

from __future__ import annotations

import codecs
import re

from trialrun._cases.source import Source, line_at

# UTF-32 first: its little-endian mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_SAVE_AS_UTF8 = 'Save the file as UTF-8 ("CSV UTF-8" in Excel).'
_DOS_END_OF_FILE = "\x1a"

# Any bytes decode as Windows-1252, so another code page shows only in text that no Western language would write.
_NOT_WESTERN = re.compile(
    r"""
      [À-ÖØ-öø-ÿ]{4}                                        # a word in another alphabet
    | [\x80-\x9f\ufffd]                                     # bytes that Windows-1252 leaves undefined
    | [a-z][À-ÖØ-ÞŠŒŽŸ]                                     # a capital inside a word
    | [^\W\d][†‡\u02c6‰\u02dc\u201a¡¢£¤¥¦§¨©ª¬¯±³¶\xb8¹¼½¾¿÷]+[^\W\d]  # a symbol inside a word
    | ƒ
    """,
    re.VERBOSE,
)
_UTF8_CHARACTER = re.compile(rb"[\xc2-\xc5\xd0\xd1][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|\xf0[\x90-\xbf][\x80-\xbf]{2}")


def decode(data: bytes, source: Source) -> str:
    """Line ends become LF, also inside values: a checkout on Windows must not change a prompt."""
    if data.startswith(b"PK\x03\x04"):
        raise source.error(None, "this is a workbook or a zip archive, not text. If a workbook, rename it to .xlsx.")
    text = unix_lines(_characters(data, source)).lstrip("\ufeff").removesuffix(_DOS_END_OF_FILE)
    if "\0" in text:
        raise source.error(line_at(text, text.index("\0")), f"a NUL byte, which text never has. {_SAVE_AS_UTF8}")
    return text


def unix_lines(text: str) -> str:
    # CR CR LF is what Python's csv module writes on Windows when the file was opened without newline="".
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _characters(data: bytes, source: Source) -> str:
    marked = next((encoding for mark, encoding in _MARKS.items() if data.startswith(mark)), None)
    encoding = marked or _unmarked_utf16(data)
    try:
        return data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        before = unix_lines(data[: error.start].decode(encoding or "utf-8"))
    if encoding or _mixes_in_utf8(data, before):
        name = (encoding or "utf-8").upper()
        raise source.error(
            line_at(before, len(before)), f"the file is {name} in places, but not here. Retype it. {_SAVE_AS_UTF8}"
        )
    return _windows_1252(data, source)


def _mixes_in_utf8(data: bytes, valid_start: str) -> bool:
    """Other code pages form a UTF-8 character by chance, but seldom a whole line of them."""
    if not _UTF8_CHARACTER.search(data):
        return False
    lenient = data.decode("utf-8", "replace")
    return not valid_start.isascii() or any(not line.isascii() and "\ufffd" not in line for line in lenient.split("\n"))


def _unmarked_utf16(data: bytes) -> str | None:
    """Separators and line ends are ASCII, so UTF-16 has NUL bytes, and the right byte order shows more ASCII."""
    if data.count(b"\0") < 2:
        return None
    counts = {name: len(data.decode(name, "ignore").encode("ascii", "ignore")) for name in ("utf-16-le", "utf-16-be")}
    best = max(counts, key=counts.__getitem__)
    return best if counts[best] >= 2 and "\0" not in data.decode(best, "ignore") else None


def _windows_1252(data: bytes, source: Source) -> str:
    text = unix_lines(data.decode("cp1252", "replace"))
    if odd := _NOT_WESTERN.search(text):
        raise source.error(
            line_at(text, odd.start()),
            f"the file is not UTF-8, and as Windows-1252 it reads {odd[0]!r}, so its encoding is unknown. "
            + _SAVE_AS_UTF8,
        )
    return text
