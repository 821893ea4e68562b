"""An image in a conversation, and reading one from a content part in any provider's or library's layout."""

from __future__ import annotations

import binascii
import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject, as_object, as_text
from trialrun._core.text import shorten

# The types that OpenAI, Anthropic and Bedrock take.
COMMON_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
# What a judge is told to answer if the images did not reach it. It is part of users' cassette keys.
CANNOT_SEE = "NO_IMAGE_RECEIVED"
# How the summary of an image ends.
SIZE_AND_HASH = r"[0-9,]+ bytes, sha256 [0-9a-f]{12}"
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a[\s\S]{6}[\x00\x31]",
    "image/webp": rb"RIFF[\s\S]{4}WEBP",
}
_SIGNATURE_BYTES = 18
_ENCODED_STARTS = ("data", "iVBO", "/9j/", "_9j_", "R0lG", "UklG")
_ENCODED_IMAGE = r"(?:data:image/[\w.+-]+;base64,|(?=.{32}))[A-Za-z0-9+/_=\r\n-]+"
_IMAGE_PARTS = (
    *("image", "image_url", "input_image", "output_image", "computer_screenshot"),
    *("image-data", "image-url", "image-file-id"),
)
# These hold an image only if their media type says so.
_FILE_PARTS = ("", "file", "input_file", "media", "file-data", "file-url", "resource")
# The objects in which a part keeps its image, and the names that its fields go by there.
_HOLDERS = ("image_url", "image", "source", "s3Location", "file", "resource")
_GEMINI_HOLDERS = ("inlineData", "inline_data", "fileData", "file_data")
_TYPE_FIELDS = ("media_type", "mediaType", "mime_type", "mimeType")
_DATA_FIELDS = ("data", "base64", "bytes", "blob", "image", "file_data")
_URL_FIELDS = ("url", "image_url", "file_url", "fileUri", "file_uri", "uri")
_ID_FIELDS = ("file_id", "fileId", "id")


@dataclass(frozen=True, repr=False)
class Image:
    """An image in a message or in a tool's result.

    `data` is its bytes, which are empty for one that was given by its `url` or by a provider's file id.
    """

    # Kept encoded, since a conversation is read again at every turn and is sent that way.
    _base64: str = ""
    mime_type: str = ""
    url: str | None = None
    # For one that only its own provider can find: the content part that named it.
    _reference: JsonObject | None = field(default=None, hash=False)

    @property
    def data(self) -> bytes:
        return _decoded(self._base64)

    @property
    def _address(self) -> str:
        return self.url or f"data:{self.mime_type};base64,{self._base64}"

    @property
    def _part(self) -> JsonObject:
        """As a content part that `read_image` reads."""
        return self._reference or {"type": "image_url", "image_url": {"url": self._address}}

    def __str__(self) -> str:
        """Enough to tell two images apart."""
        if self._base64:
            data = self.data or self._base64.encode("utf-8", "replace")
            return f"{self.mime_type or 'image'}, {len(data):,} bytes, sha256 {hashlib.sha256(data).hexdigest()[:12]}"
        if self.url:
            return f"image at {shorten(self.url, 300)}"
        fields = _flattened(self._reference or {})
        name = _first_text(fields, _ID_FIELDS)
        return as_text(fields.get("summary")) or (f"image in the file {name}" if name else "image with no data")

    def __repr__(self) -> str:
        return f"<{self}>"


def image_of(data: bytes) -> Image | None:
    """None unless these are the bytes of a PNG, JPEG, GIF or WebP file."""
    media_type = _sniffed(data)
    return Image(_encoded(data), media_type) if media_type else None


def image_in_text(text: str) -> Image | None:
    """If all of the text is one image, as a `data:` address or in base64."""
    if text[:4] not in _ENCODED_STARTS or not re.fullmatch(_ENCODED_IMAGE, text):
        return None
    image = read_image({"type": "image", "data": text})
    return image if image is not None and image.mime_type else None


def as_image(given: object) -> Image:
    """From what a user put in `images=`."""
    if isinstance(given, Image):
        return given
    if isinstance(given, bytes | bytearray) and (image := image_of(bytes(given))):
        return image
    raise UsageError(
        f"images= takes the bytes of PNG, JPEG, GIF or WebP files, or another message's images, but got "
        f"{shorten(repr(given), 60)}."
    )


def images_in(parts: Iterable[JsonObject]) -> list[Image]:
    return [image for part in parts if (image := read_image(part)) is not None]


def read_image(part: JsonObject) -> Image | None:
    """The image in a part of OpenAI, Anthropic, Gemini, Bedrock, MCP, LangChain or Vercel. None for any other part."""
    kind = as_text(part.get("type"))
    if kind not in _IMAGE_PARTS and kind not in _FILE_PARTS:
        return None
    fields = _flattened(part)
    declared = _first_text(fields, _TYPE_FIELDS) or (f"image/{name}" if (name := fields.get("format")) else "")
    raw = next((fields[name] for name in _DATA_FIELDS if isinstance(fields.get(name), bytes | bytearray)), None)
    data = _encoded(raw) if raw else _first_text(fields, _DATA_FIELDS)
    url = "" if data or kind == "resource" else _first_text(fields, _URL_FIELDS)
    if ":" in data[:12]:
        data, url = "", data
    if inline := re.match(r"data:([^;,]*)[^,]*;base64,", url):
        declared, data, url = inline[1] or declared, url[inline.end() :], ""
    if kind not in _IMAGE_PARTS and not (declared.lower().startswith("image/") and (data or kind != "resource")):
        return None
    declared = declared.lower().replace("image/jpg", "image/jpeg")
    if data:
        data = _standard(data)
        # Servers often mislabel an image, and Anthropic refuses one that is not what it claims to be.
        return Image(data, _sniffed(_decoded(data[: _SIGNATURE_BYTES * 4 // 3])) or declared)
    return Image("", declared, url or None, None if url.startswith(("http://", "https://")) else part)


def summary_part(image: Image) -> JsonObject:
    """What a trace file keeps of an image. Read back, it is an image that cannot be shown to any model."""
    return {"type": "image", "summary": str(image)}


def _flattened(part: JsonObject) -> JsonObject:
    fields = dict(part)
    for name in (*_HOLDERS, *_GEMINI_HOLDERS):
        fields |= as_object(fields.get(name))
    return fields


def _first_text(fields: JsonObject, names: tuple[str, ...]) -> str:
    return next((text for name in names if (text := as_text(fields.get(name)))), "")


def _sniffed(data: bytes) -> str:
    return next((media_type for media_type, start in _SIGNATURES.items() if re.match(start, data)), "")


def _standard(base64: str) -> str:
    """Google's SDK uses the alphabet for URLs, and some encoders break lines or leave out the padding."""
    for theirs, ours in (("-", "+"), ("_", "/"), ("\n", ""), ("\r", "")):
        base64 = base64.replace(theirs, ours)
    return base64 + "=" * (-len(base64) % 4)


def _encoded(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def _decoded(base64: str) -> bytes:
    try:
        return binascii.a2b_base64(base64)
    except ValueError:
        return b""
