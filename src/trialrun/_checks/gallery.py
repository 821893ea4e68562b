"""Finding the images in what a judge is given. Each leaves a numbered label in the text, and is attached to it."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

from trialrun._core.errors import UsageError
from trialrun._core.images import Image, image_in_text, image_of, read_image
from trialrun._core.jsonish import JsonObject, as_object
from trialrun._core.messages import STABLE_FIELDS
from trialrun._runtime.reporting import record_error

# A judge can be shown the first five. The rest are refused, or it would judge only the file's name.
_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".svg", ".bmp", ".tif", ".tiff", ".heic", ".avif", ".pdf")
_IMAGE_FIELDS = frozenset(field.name for field in dataclasses.fields(Image))
# A serialised message, tool or call is known by its fields.
_SHOWN_FIELDS = {
    frozenset(field.name for field in dataclasses.fields(kind)): names for kind, names in STABLE_FIELDS.items()
}


class Illustrated(str):
    """Text whose labels stand for these images."""

    images: list[Image]


def images_of(text: str) -> list[Image]:
    return text.images if isinstance(text, Illustrated) else []


class Gallery:
    """An image that comes up twice has one number, and is sent once."""

    def __init__(self) -> None:
        self.images: list[Image] = []

    def label(self, image: Image) -> str:
        if image not in self.images:
            self.images.append(image)
        return f"[image {self.images.index(image) + 1}: {image}]"

    def attached_to(self, text: str) -> str:
        if not self.images:
            return text
        illustrated = Illustrated(text)
        illustrated.images = self.images
        return illustrated

    def labelled(self, data: Any) -> Any:
        """JSON data with a label in the place of each image."""
        if isinstance(data, str):
            return data if (image := image_in_text(data)) is None else self.label(image)
        if isinstance(data, list):
            return list(map(self.labelled, data))
        if not isinstance(data, dict):
            return data
        if (fields := frozenset(data)) == _IMAGE_FIELDS:
            return self.label(Image(**data))
        if fields in _SHOWN_FIELDS:
            data = _shown(data, _SHOWN_FIELDS[fields])
        elif (image := _image_part(data)) is not None:
            return self.label(image)
        return {name: self.labelled(item) for name, item in data.items()}


def with_files_read(value: object, depth: int = 0) -> object:
    """With each image file's bytes as an `Image`. So is its `Path`, except in a dict, where a path is just a value."""
    if isinstance(value, bytes | bytearray):
        return image_of(bytes(value)) or value
    if isinstance(value, Path) and depth < 2 and value.suffix.lower() in _SUFFIXES:
        return _read(value)
    if isinstance(value, list | tuple):
        return [with_files_read(item, depth + 1) for item in value]
    if isinstance(value, dict):
        return {name: with_files_read(item, depth + 2) for name, item in value.items()}
    return value


def _read(path: Path) -> Image:
    try:
        if (image := image_of(path.read_bytes())) is not None:
            return image
        why = "It is not a PNG, JPEG, GIF or WebP image"
    except OSError as error:
        why = error.strerror or str(error)
    raise record_error(UsageError(f"{path} cannot be shown to the judge. {why}. To judge its name, pass str(path)."))


def _shown(data: JsonObject, names: tuple[str, ...]) -> JsonObject:
    if data.get("_error_is_inferred"):
        # The result says the same, and the judge's recordings must still match.
        data = data | {"error": None}
    if not data.get("images"):
        return {name: data[name] for name in names}
    # The rest would only repeat the images.
    kept = {name: data[name] for name in names if data[name] and name not in ("_verbatim", "_attachments")}
    return kept | {"images": data["images"]}


def _image_part(data: JsonObject) -> Image | None:
    """Only in a layout that an API defines. An application's own `{"type": "image", "url": ...}` stays data."""
    kind, source = data.get("type"), as_object(data.get("source"))
    is_part = (
        (kind in ("image_url", "input_image") and ("image_url" in data or "file_id" in data))
        or (kind == "image" and source.get("type") in ("base64", "url", "file"))
        or (kind == "image" and "data" in data and ("mimeType" in data or "mime_type" in data))
        or (kind is None and any(data.get(name) for name in ("inlineData", "inline_data", "fileData", "file_data")))
    )
    return read_image(data) if is_part else None
