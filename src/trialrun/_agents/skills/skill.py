"""`Skill`: a folder in the Agent Skills format."""

from __future__ import annotations

import os
import re
import sys
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from trialrun._agents.skills import front_matter, specification
from trialrun._agents.skills.bundle import list_files, portable
from trialrun._core.errors import UsageError
from trialrun._runtime.files import locate
from trialrun._runtime.reporting import warn

_FILE_NAMES = ("SKILL.md", "skill.md")


@dataclass(frozen=True, repr=False, kw_only=True)
class Skill:
    """Instructions that a model loads when a task matches their description. Make one with `Skill.from_path`."""

    name: str
    description: str
    instructions: str
    always: bool = False
    _folder: Path | None = field(default=None, compare=False)
    # Its author has kept models from choosing it.
    _is_manual: bool = False
    # Agent leaves such a skill out only for the spelling `true`: requests with the others are in users' cassettes.
    _is_hidden: bool = False

    @staticmethod
    def from_path(path: str | os.PathLike[str], *, always: bool = False) -> Skill:
        """Read a skill's folder, or its SKILL.md. A relative path starts at the calling file.

        With `always`, the instructions go into the system prompt, so the description plays no part.
        """
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"Skill.from_path takes the path of a skill's folder, but got {path!r}.")
        file = skill_file(locate(path, sys._getframe(1), "skill"))
        folder = file.parent.resolve().name
        where = f"{portable(folder)}/{file.name}"
        fields, instructions, faults = front_matter.split(_read(file, where), where)
        name, description = (_required(fields, key, where) for key in ("name", "description"))
        faults += [f"it links to {link}, which a model cannot read" for link in _dead_links(instructions, file.parent)]
        if faults := [*faults, *specification.faults(fields, portable(file.parent.name or folder))]:
            warn(f"{where} was loaded, but other agents may refuse or misread it: {'; '.join(faults)}.")
        disabled = str(fields.get("disable-model-invocation")).lower()
        return Skill(
            name=name,
            description=description,
            instructions=instructions,
            always=always,
            _folder=file.parent,
            _is_manual=disabled in ("true", *specification.ALSO_TRUE),
            _is_hidden=disabled == "true",
        )

    def _trialrun_label(self) -> str:
        return f"{self.name}-always" if self.always else self.name

    def __repr__(self) -> str:
        return f"Skill({self.name!r}{', always=True' if self.always else ''})"


def skill_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    if found := next((path / name for name in _FILE_NAMES if (path / name).is_file()), None):
        return found
    inside = sorted(each.parent.name for each in path.glob("*/SKILL.md"))
    advice = f" Load each skill in it by its own folder: {', '.join(inside)}." if inside else ""
    raise UsageError(f"{path} holds no SKILL.md.{advice}")


def _read(file: Path, where: str) -> str:
    try:
        return front_matter.decode(file.read_bytes())
    except UnicodeError:
        raise UsageError(f"{where} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"{where} cannot be read: {error.strerror}.") from None


def _required(fields: dict[str, Any], key: str, where: str) -> str:
    value = fields.get(key)
    if isinstance(value, str) and value.strip():
        return value.strip()
    if isinstance(value, list | dict):
        raise UsageError(f"The {key} in {where} reads as a YAML list or mapping. Put it in quotes.")
    raise UsageError(
        f"{where} has no {key}, which a model needs to choose the skill. Add `{key}: ...` to its front matter."
    )


def _dead_links(instructions: str, folder: Path) -> list[str]:
    """Relative Markdown links outside code, to files that a model could not read."""
    prose = re.sub(r"(`+|~{3,}).*?\1", "", instructions, flags=re.DOTALL)
    links = (unquote(link).removeprefix("./") for link in re.findall(r"\]\(([\w.%/-]+\.\w+)[)#]", prose))
    inside = [link for link in dict.fromkeys(links) if not link.startswith(("/", "../")) and link not in _FILE_NAMES]
    return [link for link in inside if unicodedata.normalize("NFC", link) not in list_files(folder)]
