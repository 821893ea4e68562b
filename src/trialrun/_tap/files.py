"""Reading and writing trialrun's own stored files."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path

from trialrun._core.jsonish import JsonObject


def write_atomically(path: Path, content: bytes) -> None:
    """A kill leaves the old file or the new one, never half of either."""
    if path.exists() and not path.is_file():
        # A pipe or a device, such as /dev/stdout, must not be replaced.
        path.write_bytes(content)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def read_versioned_json(path: Path, noun: str, newest: int, failure: type[Exception], remedy: str) -> JsonObject | None:
    """A document whose `format` this release knows, or None if there is no file."""
    try:
        with path.open("rb", buffering=0) as file:
            content = file.readall()
        # An editor on Windows may have saved it with a byte-order mark, or as UTF-16.
        text = content.decode(json.detect_encoding(content))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise failure(f"Cannot read the {noun} {path}: {error.strerror or error}.") from None
    except UnicodeDecodeError:
        raise failure(unreadable(path, noun, "it is not UTF-8", remedy)) from None
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        conflicted = re.search(r"^(<{7}|>{7})", text, re.MULTILINE)
        why = "it holds merge conflict markers" if conflicted else f"it is cut short or is not JSON ({error})"
        raise failure(unreadable(path, noun, why, remedy)) from None
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise failure(unreadable(path, noun, "it has no format number", remedy))
    if version > newest:
        raise failure(
            f"The {noun} {path} has format {version}, and this trialrun reads up to {newest}. Upgrade trialrun."
        )
    return dict(document)


def unreadable(path: Path, noun: str, why: str, remedy: str) -> str:
    return (
        f"Cannot read the {noun} {path}: {why}. It was left as it is. Restore it from version control, or delete it "
        f"and {remedy}."
    )
