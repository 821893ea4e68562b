"""Values that differ from run to run, or must not be stored, swapped for placeholders and back.

UUIDs, temporary folders and matches of `llm_ignore` and `llm_redact` are numbered by first appearance in each request.
Other folders go by a name. The reply is stored with the same placeholders, and gets this run's values on replay.
"""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Collection
from pathlib import PurePath

from trialrun._cassettes.folders import TEMPORARY, Found, backslashes_after, folders_of, spelt_for, without_folders
from trialrun._cassettes.rewriting import NUMBER_TAG, Edit, rewrite, rewrite_payload
from trialrun._core.jsonish import JsonObject
from trialrun._core.redaction import (
    REDACTED,
    credentials_in,
    merge_spans,
    pattern_spans,
    redact,
    redacted_spans,
    secret_spans,
)
from trialrun._protocols.payload import Payload
from trialrun._protocols.routes import Route
from trialrun._runtime.context import current_config
from trialrun._runtime.credentials import note_environment

# Without hyphens, only the version and variant digits tell a UUID from a hash.
_UUID = re.compile(
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
    r"|(?<![0-9a-fA-F])[0-9a-f]{12}[47][0-9a-f]{3}[89ab][0-9a-f]{15}(?![0-9a-fA-F])"
)
# In a reply, a known one counts even with other digits right beside it.
_UUID_ANYWHERE = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9a-f]{12}[47][0-9a-f]{19}")
_TOO_LONG_FOR_CHANCE = 5
# A pattern such as \d{6} finds something in the base64 of any large image, and blanking that would break the file.
_ENCODED_FILE = r"(?:data:[^,\s]{0,200};base64,)?(?:[A-Za-z0-9+/]{1000,}|[A-Za-z0-9_-]{1000,})={0,2}"
_TOO_LONG_FOR_CHANCE_IN_A_FILE = 64
_TO_THE_SECOND = re.compile(r"(?<!\d)\d\d?:\d\d:\d\d(?:[.,]\d+)?")
# Turns every hex digit into 0, after which the outline of a UUID is found far more quickly than by a regex.
_SHAPE = bytes.maketrans(b"123456789abcdefABCDEF", b"0" * 21)
_BARE_UUID_SHAPE = b"0" * 20
_MIDDLE_OF_A_UUID = r"-[0-9a-fA-F]{4}-|[47][0-9a-f]{19}"
_PLACEHOLDER = re.compile(r"<<(?:(?:uuid|ignored|redacted|earlier|sent|tmp|earlier-tmp):\d+|project|home|checkout)>>")
# A secret that only a reply held stays a placeholder on replay, and may come back as such in the next request.
_LEFT_REDACTED = re.compile(r"<<redacted:\d+>>")
_STORED = re.compile(r"(?:<<day:\d+>>)?<<(uuid|ignored|redacted|tmp):\d+>>|<<(project|home|checkout)>>")
# UUIDs in ids that a provider gave out, in replies that are recorded and so the same in every run.
_issued: set[str] = set()


def keep_as_it_is(issued: str) -> None:
    _issued.update(_UUID.findall(issued))


class Earlier:
    """What a trial's requests have held so far. With server-side history, a reply can use any of it."""

    def __init__(self) -> None:
        self.placeholders: dict[str, str] = {}
        self.values: dict[str, str] = {}
        self._counts: dict[str, int] = {}

    def note(self, value: str, kind: str) -> None:
        if value not in self.placeholders:
            self._counts[kind] = self._counts.get(kind, 0) + 1
            self.placeholders[value] = placeholder = f"<<{kind}:{self._counts[kind]}>>"
            self.values[placeholder] = value

    def note_folder(self, folder: Found, named: dict[str, str]) -> None:
        """A model that is told of one folder can name those above it."""
        for name, path in named.items():
            self.placeholders.setdefault(path, f"<<{name}>>")
            self.values[f"<<{name}>>"] = path
        if folder.name == TEMPORARY:
            self.note(folder.path, "earlier-tmp")
            self.note(str(PurePath(folder.path).parent), "earlier-tmp")


class Placeholders:
    """The placeholders of one request.

    `released` leaves folders as they are, as the first release did. `stored` is for a request from a cassette, whose
    own placeholders are then numbered afresh among the new ones.
    """

    # UUIDs that are the same in every run. The reply holds them as they are, whichever requests came before it.
    unchanging: Collection[str] = ()

    def __init__(self, route: Route, earlier: Earlier, *, released: bool = False, stored: bool = False) -> None:
        self._fields = route.fields
        # In a request that we cannot read, any number may be the user's.
        self._is_data = route.codec.kind == "opaque"
        self.lost_something = False
        self._earlier = earlier
        self._body = route.body
        self._folders = None if released else folders_of(current_config())
        self._is_released, self._is_stored = released, stored
        self._ids = () if route.sender is None else route.sender.ids
        self._repeats: list[re.Pattern[str]] = []
        self._placeholders: dict[str, str] = {}
        self._values: dict[str, str] = {}
        self._days: dict[str, int] = {}
        self._counts: dict[str, int] = {}

    def may_change(self, encoded_request: bytes) -> bool:
        """A quick test, so that most requests need not be searched field by field."""
        if self._folders is not None and not (self._is_stored or self._folders.may_be_in(encoded_request)):
            self._folders = None
        config, shape = current_config(), encoded_request.translate(_SHAPE)
        has_patterns = config.ignore or config.redact or self._folders or self._ids
        return bool(has_patterns) or b"-0000-" in shape or _BARE_UUID_SHAPE in shape

    def hide_in_request(self, body: JsonObject) -> JsonObject:
        config = current_config()
        # Rewriting also renumbers a placeholder that a request already holds, so stored keys depend on when it happens.
        has_patterns = config.ignore or config.redact or self._folders or self._ids
        if not (has_patterns or re.search(_MIDDLE_OF_A_UUID, repr(body))):
            return body
        self._repeats = self._repeats_of_labelled_values(body) if config.ignore and not self._is_released else []
        return dict(rewrite(body, self._request_edits, self._fields, in_data=self._is_data, keep_tags=self._is_stored))

    def ignored_values(self) -> list[str]:
        """No secret is among them."""
        return [value for name, value in self._values.items() if name.startswith(("<<uuid", "<<ignored"))]

    def new_uuids(self, reply: str) -> list[str]:
        """Those that no request has held, and that are stored as they are."""
        sent = ChainMap(self._placeholders, self._earlier.placeholders)
        return [value for value in uuids_in(redact(reply)) if value not in sent]

    def commonplace_folders(self) -> dict[str, str]:
        """Those, such as /app, that the request may have spelt out for another reason than being run there."""
        known = self._folders.commonplace() if self._folders else {}
        return {name: path for name, path in known.items() if f"<<{name}>>" in self._values}

    def hide_in_reply(self, payload: Payload) -> Payload:
        own = {value: name for name, value in self._sent().items()} | self._placeholders
        echoes = _any_of(own)
        earlier = self._earlier.placeholders
        folders = folders_of(current_config()) if earlier else None

        def edits(text: str) -> list[Edit]:
            paths = {each[:2]: each.path for each in (folders.find(text) if folders else ()) if each.path in earlier}
            ids = [match.span() for match in _UUID_ANYWHERE.finditer(text) if match[0] in earlier] if earlier else []
            ids = [(start, end) for start, end in ids if text[start:end] not in self.unchanging]
            spans = [*secret_spans(text), *pattern_spans(text, echoes), *paths, *ids]
            if spans and re.fullmatch(_ENCODED_FILE, text) and not credentials_in(text):
                spans = [(start, end) for start, end in spans if end - start >= _TOO_LONG_FOR_CHANCE_IN_A_FILE]
            found = []
            for start, end in merge_spans([*spans, *(pattern_spans(text, [_PLACEHOLDER]) if self._is_stored else ())]):
                value = paths.get((start, end), text[start:end])
                if (placeholder := own.get(value) or earlier.get(value)) is None and not self._is_stored:
                    own[value] = placeholder = self._number(value, "redacted")
                    self.lost_something = True
                found.append((start, end, placeholder or value))
            return found

        return rewrite_payload(payload, edits, self._fields, in_data=self._is_data, keep_tags=self._is_stored)

    def restore(self, payload: Payload) -> Payload:
        if "<<" not in (text := repr(payload.data)) and NUMBER_TAG not in text:
            return payload
        if "<<sent:" in text:
            # The test may have set the key since it began.
            note_environment(if_changed=True)
        values = ChainMap(self._values | self._sent(), self._earlier.values)

        def value_of(match: re.Match[str]) -> str:
            is_folder = ":" not in match[0] or "tmp" in match[0]
            return spelt_for(values[match[0]], match.string, match.start()) if is_folder else values[match[0]]

        def edits(text: str) -> list[Edit]:
            return [(*match.span(), value_of(match)) for match in _PLACEHOLDER.finditer(text) if match[0] in values]

        return rewrite_payload(payload, edits, self._fields)

    def _sent(self) -> dict[str, str]:
        """Credentials that the request held, which a replay can put back in the reply."""
        return {f"<<sent:{n}>>": value for n, value in enumerate(credentials_in(repr(self._body)), 1)}

    def _repeats_of_labelled_values(self, body: JsonObject) -> list[re.Pattern[str]]:
        """A pattern may find a value by the words around it. The model repeats that value among other words."""
        patterns = [pattern for pattern in current_config().ignore if re.search(r"\(\?<?=", pattern.pattern)]
        values: set[str] = set()

        def collect(text: str) -> list[Edit]:
            values.update(text[start:end] for start, end in pattern_spans(text, patterns))
            return []

        if patterns:
            rewrite(body, collect, self._fields, keep_tags=True)
        return _any_of([value for value in values if len(value) >= _TOO_LONG_FOR_CHANCE])

    def _request_edits(self, text: str) -> list[Edit]:
        chosen = current_config()
        folders = {each[:2]: each for each in self._folders.find(text)} if self._folders else {}
        stored = {match.span(): match[1] for match in _STORED.finditer(text)} if self._is_stored else {}
        kinds = [
            ("redacted", [*redacted_spans(text), *pattern_spans(text, [_LEFT_REDACTED])]),
            ("ignored", list(pattern_spans(text, [*chosen.ignore, *self._repeats, *self._ids]))),
            ("uuid", [each.span() for each in _UUID.finditer(text) if self._is_released or each[0] not in _issued]),
        ]
        edits = []
        for start, end in merge_spans([*(span for _, spans in kinds for span in spans), *folders, *stored]):
            value = text[start:end]
            if (folder := folders.get((start, end))) is not None:
                edits.append((start, end, self._name(folder)))
            elif (start, end) in stored:
                edits.append((start, end, self._number(value, kind) if (kind := stored[start, end]) else value))
            else:
                kind = next((kind for kind, spans in kinds if any(start <= first < end for first, _ in spans)), "uuid")
                if kind == "uuid":
                    self._earlier.note(value, "earlier")
                edits.append((start, end, self._number(value, kind)))
        slashes = [(*span, "/") for folder in folders.values() for span in backslashes_after(text, folder)]
        apart = [slash for slash in slashes if not any(start < slash[1] and slash[0] < end for start, end, _ in edits)]
        return sorted(edits + apart) if apart else edits

    def _name(self, folder: Found) -> str:
        self._earlier.note_folder(folder, self._folders.named if self._folders else {})
        if folder.name == TEMPORARY:
            return self._number(folder.path, TEMPORARY)
        self._values[f"<<{folder.name}>>"] = folder.path
        return f"<<{folder.name}>>"

    def _number(self, value: str, kind: str) -> str:
        """A time with seconds gets a new number at each appearance: two are equal only if the clock did not tick.

        What stands around it, such as its date, is numbered by equality as any other value is.
        """
        is_time = kind == "ignored" and _TO_THE_SECOND.search(value) is not None
        day = _TO_THE_SECOND.sub("", value) if is_time else ""
        if self._is_stored and value.startswith("<<day:"):
            day, value = value[: value.index(">>") + 2], value[value.index(">>") + 2 :]
        if value in self._placeholders and not is_time:
            return self._placeholders[value]
        self._counts[kind] = self._counts.get(kind, 0) + 1
        placeholder = f"<<{kind}:{self._counts[kind]}>>"
        self._values[placeholder] = value
        self._placeholders.setdefault(value, placeholder)
        return f"<<day:{self._days.setdefault(day, len(self._days) + 1)}>>{placeholder}" if day else placeholder


def steady(text: str) -> str:
    """Text as it reads in every run: no secret, and no value that a replay would swap."""
    text = without_folders(_LEFT_REDACTED.sub(REDACTED, redact(text)))
    for start, end in reversed(merge_spans(pattern_spans(text, current_config().ignore))):
        text = f"{text[:start]}<<ignored>>{text[end:]}"
    return _UUID.sub("<<uuid>>", text)


def uuids_in(text: str) -> list[str]:
    """Each once, by first appearance."""
    return list(dict.fromkeys(_UUID.findall(text)))


def _any_of(values: Collection[str]) -> list[re.Pattern[str]]:
    longest_first = sorted(values, key=len, reverse=True)
    return [re.compile("|".join(map(_as_whole_word, longest_first)))] if values else []


def _as_whole_word(value: str) -> str:
    """So that an ignored "12" is not found inside "512". The T and Z of an ISO timestamp end a word too."""
    if _UUID.fullmatch(value):
        return value
    before = r"(?:(?<![A-Za-z0-9])|(?<=\\[nt])|(?<=\dT))" if value[0].isalnum() else ""
    return before + re.escape(value) + (r"(?:(?![A-Za-z0-9])|(?=T\d\d:|Z\b))" if value[-1].isalnum() else "")
