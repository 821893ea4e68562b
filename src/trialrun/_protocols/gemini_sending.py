"""Changes to a Gemini request as it leaves. They come after its key is taken, so recordings do not depend on them."""

from __future__ import annotations

from itertools import groupby
from urllib.parse import urlsplit

from trialrun._core.jsonish import JsonObject, as_object, as_objects, as_text, without

_FOR_AN_UNKNOWN_IMAGE = "image/jpeg"


def as_sent(body: JsonObject, *, to_vertex: bool) -> JsonObject:
    """Less what goes in the URL. Gemini takes a turn with a tool's result for the model's, so that holds no more."""
    sent = without(body, "model", "stream")
    if not isinstance(sent.get("contents"), list):
        return sent
    contents: list[JsonObject] = []
    for content in as_objects(sent["contents"]):
        parts = [_with_a_media_type(part) if to_vertex else part for part in as_objects(content.get("parts"))]
        runs = [list(run) for _, run in groupby(parts, key=lambda part: "functionResponse" in part)]
        contents += [content | {"parts": run} for run in runs] or [content]
    return sent | {"contents": contents}


def _with_a_media_type(part: JsonObject) -> JsonObject:
    """Vertex requires one with an address, where Gemini's own API looks for itself."""
    import mimetypes

    file = as_object(part.get("fileData"))
    if not file or file.keys() & {"mimeType", "mime_type"}:
        return part
    path = urlsplit(as_text(file.get("fileUri"))).path
    # Python knows this type only from 3.13.
    guess = "image/webp" if path.lower().endswith(".webp") else mimetypes.guess_type(path)[0]
    is_media = guess is not None and guess.startswith(("image/", "audio/", "video/", "application/pdf"))
    return part | {"fileData": file | {"mimeType": guess if is_media else _FOR_AN_UNKNOWN_IMAGE}}
