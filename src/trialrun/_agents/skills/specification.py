"""What the Agent Skills specification (agentskills.io/specification) asks of front matter. Many skills break it."""

from __future__ import annotations

import difflib
import re
import unicodedata
from typing import Any

_FIELDS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
# Claude Code's own. Their authors mean them, and could not move them under `metadata`.
_EXTENSIONS = (
    *("agent", "argument-hint", "arguments", "background", "context", "disable-model-invocation", "disallowed-tools"),
    *("effort", "hooks", "model", "paths", "shell", "user-invocable", "when_to_use"),
)
_LONGEST = {"name": 64, "description": 1024, "compatibility": 500}
# What Claude Code takes for `true`.
ALSO_TRUE = ("yes", "on", "1")


def faults(fields: dict[str, Any], folder: str) -> list[str]:
    """`fields` has a name and a description, and every plain value in it is text."""
    texts = {key: value.strip() for key, value in fields.items() if isinstance(value, str)}
    name = unicodedata.normalize("NFKC", texts["name"])
    metadata = fields.get("metadata", {})
    # A comma inside brackets belongs to a tool's pattern.
    tools = re.sub(r"\(.*?\)", "", texts.get("allowed-tools", ""))
    checks = {
        f"its name, {texts['name']!r}, is not that of its folder": name != unicodedata.normalize("NFKC", folder),
        "its name is not lower-case words joined by single hyphens": (
            name != name.lower() or not re.fullmatch(r"[^\W_]+(?:-[^\W_]+)*", name)
        ),
        **{
            f"its {key} is longer than {most:,} characters": len(texts.get(key, "")) > most
            for key, most in _LONGEST.items()
        },
        **{f"its {key} is not text": key in fields and key not in texts for key in ("license", "compatibility")},
        "its disable-model-invocation hides it from Claude Code, but not from Agent, which takes only `true`": (
            texts.get("disable-model-invocation", "").lower() in ALSO_TRUE
        ),
        "its compatibility is empty": texts.get("compatibility") == "",
        "its metadata is not a mapping from keys to text": (
            not isinstance(metadata, dict) or not all(isinstance(value, str) for value in metadata.values())
        ),
        "its allowed-tools is not one text with spaces between the tools": (
            "," in tools or ("allowed-tools" in fields and "allowed-tools" not in texts)
        ),
    }
    return [*(fault for fault, is_broken in checks.items() if is_broken), *_unknown(fields)]


def _unknown(fields: dict[str, Any]) -> list[str]:
    known = (*_FIELDS, *_EXTENSIONS)
    meant = {key: difflib.get_close_matches(key.lower(), known, 1, 0.85) for key in fields if key not in known}
    found = [f"its field {key!r} may be a slip for {close[0]!r}" for key, close in meant.items() if close]
    if others := [repr(key) for key, close in meant.items() if not close]:
        found.append(f"the specification has no field {' or '.join(others)} (such fields go under metadata)")
    return found
