"""Format 2's forms for a value that needs no other entry. docs/reference/formats.md lists them."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Iterator
from typing import Any

from trialrun._cassettes.pieces import BrokenPiece, Content, Pieces, kind_of
from trialrun._cassettes.rewriting import apply_edits
from trialrun._core.jsonish import JsonObject, present, to_json

_PACKED_FIELDS = ("request", "streamed_text", "response")
_TAGS = frozenset(("$lines", "$shared", "$same", "$extends", "$lost"))
_LONG = 1024
_DATA_URL = re.compile(r"data:[^,\s]{0,200};base64,")
# git takes a file for text, and may change its line endings, unless it finds a zero byte this early.
_BINARY_WITHIN = 8000


class Unavailable(str):
    """Stands for a value that cannot be read. It matches no request, and is stored as the form that it came from."""

    form: JsonObject


def share(entry: JsonObject, pieces: Callable[[], Pieces]) -> JsonObject:
    """A reply stays in the cassette, for review. Only its images, and what it repeats of the request, are shared."""
    # An index of a thousand passages should not be a thousand files, and their vectors outweigh them anyway.
    shares_text = "embed" not in entry["protocol"]
    forms: dict[str, JsonObject] = {}

    def pack(value: Any, is_request: bool, name: str = "") -> Any:
        if isinstance(value, str):
            return pack_text(value, is_request and shares_text)
        if isinstance(value, dict):
            return {_escape(key): pack(item, is_request, key) for key, item in value.items()}
        if not isinstance(value, list | tuple):
            return value
        if _is_long_tool_list(name, value):
            return {"$shared": pieces().keep(list(value))}
        return [item if type(item) is float else pack(item, is_request) for item in value]

    def pack_text(text: str, is_shared: bool) -> Any:
        if isinstance(text, Unavailable):
            return text.form
        if len(text) >= _LONG and text not in forms:
            form, data = _as_binary(text)
            if data is not None and (is_shared or kind_of(data) != "bin"):
                forms[text] = {"$shared": pieces().keep(data)} | form
            elif is_shared:
                name, edits = pieces().keep_text(_as_read_back(text))
                forms[text] = {"$shared": name} | present(edits=[[a, b, _lines(new)] for a, b, new in edits] or None)
        return forms.get(text) or _lines(text)

    return entry | {name: pack(entry[name], name == "request") for name in _PACKED_FIELDS if name in entry}


def expand_entry(
    entry: JsonObject, pieces: Callable[[], Pieces], on_broken: Callable[[BrokenPiece], None]
) -> JsonObject:
    return entry | {name: expand(entry[name], pieces, on_broken) for name in _PACKED_FIELDS if name in entry}


def expand(value: Any, pieces: Callable[[], Pieces], on_broken: Callable[[BrokenPiece], None]) -> Any:
    """`on_broken` raises, or lets an `Unavailable` take the value's place."""
    if type(value) is list:
        return [expand(item, pieces, on_broken) if type(item) in (dict, list) else item for item in value]
    if type(value) is not dict:
        return value
    if "$lines" in value:
        return "\n".join(value["$lines"])
    if "$same" in value or "$extends" in value:
        raise ValueError("a pointer stands where format 2 has none")
    if "$lost" in value:
        return _unavailable(f"<<lost in a merge: {value['$lost']}>>", value)
    if "$shared" in value:
        try:
            return _from_piece(value, pieces())
        except BrokenPiece as broken:
            on_broken(broken)
            return _unavailable(f"<<{broken.why}: {value['$shared']}>>", value)
    return {
        name[1:] if name[:2] == "$$" else name: expand(item, pieces, on_broken) if type(item) in (dict, list) else item
        for name, item in value.items()
    }


def contents_of(value: Any, name: str = "") -> Iterator[Content]:
    """Whatever in a request could be a piece."""
    if isinstance(value, str) and len(value) >= _LONG:
        yield _as_binary(value)[1] or _as_read_back(value)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from contents_of(item, key)
    elif isinstance(value, list) and _is_long_tool_list(name, value):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from contents_of(item)


def _from_piece(form: JsonObject, pieces: Pieces) -> Any:
    content = pieces.get(form["$shared"])
    if isinstance(content, bytes):
        return form.get("prefix", "") + base64.b64encode(content, form.get("alphabet", "+/").encode()).decode()
    if isinstance(content, str) and "edits" in form:
        edits = [(a, b, new if isinstance(new, str) else "\n".join(new["$lines"])) for a, b, new in form["edits"]]
        content = apply_edits(content, edits)
        pieces.note_edited(content, form["$shared"], edits)
    return content


def _is_long_tool_list(name: str, items: object) -> bool:
    return name == "tools" and len(to_json(items)) >= _LONG


def _as_binary(text: str) -> tuple[JsonObject, bytes | None]:
    """The data of base64 that can be written again exactly, and what it takes to do so."""
    prefix = match[0] if (match := _DATA_URL.match(text)) else ""
    encoded = text[len(prefix) :]
    alphabet = "-_" if "-" in encoded or "_" in encoded else "+/"
    try:
        data = base64.b64decode(encoded, alphabet, validate=True)
    except ValueError:
        return {}, None
    if b"\0" not in data[:_BINARY_WITHIN] or base64.b64encode(data, alphabet.encode()).decode() != encoded:
        return {}, None
    return present(prefix=prefix or None, alphabet=None if alphabet == "+/" else alphabet), data


def _as_read_back(text: str) -> str:
    """JSON joins the two halves of a surrogate pair, which would change the hash and the offsets."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _lines(text: str) -> Any:
    return {"$lines": text.split("\n")} if "\n" in text.strip() else text


def _escape(name: object) -> str:
    if not isinstance(name, str):
        return to_json(name)
    return f"${name}" if name in _TAGS or name[:2] == "$$" else name


def _unavailable(text: str, form: JsonObject) -> Unavailable:
    value = Unavailable(text)
    value.form = form
    return value
