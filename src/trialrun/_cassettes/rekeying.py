"""Finding a recording that was keyed under other rules: before a setting was added, or by an earlier release."""

from __future__ import annotations

import re
import uuid
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from trialrun._cassettes.keys import Keyed, key_as_it_stands, key_request
from trialrun._cassettes.placeholders import Earlier, Placeholders
from trialrun._cassettes.rewriting import Edit, rewrite, rewrite_payload
from trialrun._core.jsonish import JsonObject
from trialrun._core.sets import as_released
from trialrun._protocols.payload import Payload
from trialrun._protocols.routes import Route, codec_named

_FILLED_IN = re.compile(r"<<uuid:(\d+)>>|<<(project|home|checkout)>>")


class Rekeyed(NamedTuple):
    """A stored request as it would be keyed now."""

    keyed: Keyed
    route: Route
    placeholders: Placeholders
    folders: dict[str, str]

    def convert(self, payload: Payload) -> Payload:
        """Its reply, as it would be stored now."""
        filled = rewrite_payload(payload, partial(_filling, self.folders), self.route.fields, keep_tags=True)
        return self.placeholders.hide_in_reply(filled)


def released_key(route: Route, earlier: Earlier) -> tuple[str, Placeholders]:
    route = Route(route.codec, as_released(route.body))
    placeholders = Placeholders(route, earlier, released=True)
    return key_request(route, placeholders, released=True).key, placeholders


def rekeyed(entry: JsonObject) -> Iterator[Rekeyed]:
    """Nothing, unless the stored request is the one that its key was made from."""
    codec, request = codec_named(entry["protocol"]), entry["request"]
    if key_as_it_stands(entry["protocol"], request) != entry["key"]:
        return
    fields = Route(codec, request).fields
    spelt_out = dict(each.split("=", 1) for each in entry.get("folders", ()))
    for folders in [{}, spelt_out] if spelt_out else [{}]:
        route = Route(codec, rewrite(request, partial(_filling, folders), fields, keep_tags=True))
        placeholders = Placeholders(route, Earlier(), stored=True)
        yield Rekeyed(key_request(route, placeholders), route, placeholders, folders)


def _filling(folders: dict[str, str], text: str) -> list[Edit]:
    """A made-up UUID for each stored one, as a new pattern may take in a UUID and more."""
    return [
        (*match.span(), str(uuid.UUID(int=int(match[1]), version=4)) if match[1] else folders.get(match[2], match[0]))
        for match in _FILLED_IN.finditer(text)
    ]
