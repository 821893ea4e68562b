"""Reading SKILL.md as leniently as the agents that people write it for."""

from __future__ import annotations

import re
from typing import Any

from trialrun._core.encodings import WINDOWS_1252, to_text
from trialrun._core.errors import UsageError
from trialrun._core.jsonish import to_json

_PARTS = re.compile(r"\s*---[ \t]*\n(?P<fields>.*?)^(?:---|\.\.\.)[ \t]*$(?P<body>.*)", re.DOTALL | re.MULTILINE)
# A top-level field whose value is not a block, with any lines that continue it.
_PLAIN_FIELD = re.compile(r"^(?P<key>[\w-]+):[ \t]+(?P<value>[^\s|>#].*(?:\n[ \t]+\S.*)*)", re.MULTILINE)
_KEY = re.compile(r"^([\w-]+):(?!\S)", re.MULTILINE)
_ALREADY_QUOTED = re.compile(r"""\s*"(?:[^"\\]|\\.)*"\s*|'(?:[^']|'')*'\s*""")
_EXAMPLE = "---\nname: refund-policy\ndescription: What it does, and when to use it.\n---"


def decode(data: bytes) -> str:
    """Raises `UnicodeError` unless it is Unicode text. The agents that skills are written for read nothing else."""
    text, encoding = to_text(data) or ("", WINDOWS_1252)
    if encoding == WINDOWS_1252 or "\0" in text:
        raise UnicodeError
    return text


def split(text: str, where: str) -> tuple[dict[str, Any], str, list[str]]:
    """The fields, the body, and what a strict reader would refuse."""
    import yaml

    if (parts := _PARTS.match(text)) is None:
        raise UsageError(f"{where} must begin with its name and description between two `---` lines:\n{_EXAMPLE}")
    source = parts["fields"]
    # Claude Code then takes all of it for instructions, and never sees the description.
    faults = [] if text.startswith("---") else ["its front matter does not start on the first line"]
    try:
        # This loader keeps every value as text, so that `name: no` or `007` is read as typed.
        fields = yaml.load(source, yaml.BaseLoader)
    except yaml.YAMLError as error:
        faults.append("its front matter is not valid YAML until values with a colon or a leading symbol are quoted")
        try:
            fields = yaml.load(_PLAIN_FIELD.sub(_quoted, source), yaml.BaseLoader)
        except yaml.YAMLError:
            mark = getattr(error, "problem_mark", None)
            line = text.count("\n", 0, parts.start("fields")) + (mark.line if mark else 0) + 1
            problem = getattr(error, "problem", None) or str(error).splitlines()[0]
            raise UsageError(
                f"{where}, line {line}: the front matter is not YAML: {problem}.{_advice(source)}"
            ) from None
    if not isinstance(fields, dict):
        raise UsageError(f"{where} has no fields in its front matter. It should look like this:\n{_EXAMPLE}")
    keys = _KEY.findall(source)
    faults += [f"it has {key} twice, and only the last counts" for key in fields if keys.count(key) > 1]
    return fields, parts["body"].strip(), faults + _cut_by_a_comment(source, fields)


def _advice(source: str) -> str:
    return " It holds a no-break space: retype that as an ordinary one." if "\xa0" in source else ""


def _quoted(field: re.Match[str]) -> str:
    if _ALREADY_QUOTED.fullmatch(field["value"]):
        return field[0]
    return f"{field['key']}: {to_json(' '.join(field['value'].split()))}"


def _cut_by_a_comment(source: str, fields: dict[str, Any]) -> list[str]:
    written = next((each["value"] for each in _PLAIN_FIELD.finditer(source) if each["key"] == "description"), "")
    if re.search(r" #\S", written) and " #" not in str(fields.get("description")):
        return ["its description ends at the `#`, which starts a YAML comment unless the value is quoted"]
    return []
