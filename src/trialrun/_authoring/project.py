"""Finding and reading a project's pytest configuration, by pytest's rules but without importing it."""

from __future__ import annotations

import shlex
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import iniconfig

from trialrun._core.errors import UsageError
from trialrun._core.jsonish import as_object
from trialrun._runtime.config import compile_patterns

# In pytest's order. The first four count even when they are empty.
_NAMES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_ALWAYS = _NAMES[:4]


@dataclass(frozen=True)
class ConfigFile:
    """`section` is the name between the brackets above `values`."""

    path: Path
    section: str
    values: dict[str, Any]

    def lines(self, key: str) -> list[str]:
        value = self.values.get(key, [])
        if isinstance(value, list):
            return list(map(str, value))
        return [line.strip() for line in str(value).split("\n") if line.strip()]


def find_config(start: Path) -> ConfigFile | None:
    folder = start.resolve()
    paths = (parent / name for parent in (folder, *folder.parents) for name in _NAMES)
    return next(filter(None, (read_config(path) for path in paths if path.is_file())), None)


def read_config(path: Path, text: str | None = None) -> ConfigFile | None:
    """None if the file has nothing for pytest. `text` stands in for its content."""
    try:
        text = path.read_text(encoding="utf-8-sig") if text is None else text
        section, values = _toml_section(path, text) if path.suffix == ".toml" else _ini_section(path, text)
    except (OSError, ValueError, iniconfig.ParseError) as error:
        raise UsageError(f"Cannot read the settings in {path}: {error}. Fix that file first.") from None
    return ConfigFile(path, section, values or {}) if values is not None or path.name in _ALWAYS else None


def options_of(file: ConfigFile | None) -> dict[str, Any]:
    """What the commands share with the tests, as fields of `Config`: the models, prices and what to redact."""
    lines = (file or ConfigFile(Path(), "", {})).lines
    return {
        "model": next(iter(lines("llm_model")), None),
        "judge": next(iter(lines("llm_judge")), None),
        "prices": "\n".join(lines("llm_prices")),
        "redact": compile_patterns("llm_redact", lines("llm_redact")),
    }


def tests_folder() -> Path:
    """Where a bare `pytest` in the working directory will find a new test."""
    config = find_config(Path())
    if config is None or config.path.parent != Path().resolve():
        return Path("tests")
    value = config.values.get("testpaths", [])
    listed = config.lines("testpaths") if isinstance(value, list) else shlex.split(str(value))
    return next((Path(each) for each in listed if Path(each).is_dir()), Path("tests"))


def _toml_section(path: Path, text: str) -> tuple[str, dict[str, Any] | None]:
    document = tomllib.loads(text)
    if path.name != "pyproject.toml":
        return "pytest", as_object(document.get("pytest"))
    table = as_object(as_object(document.get("tool")).get("pytest"))
    if "ini_options" in table:
        return "tool.pytest.ini_options", as_object(table["ini_options"])
    return "tool.pytest", table or None


def _ini_section(path: Path, text: str) -> tuple[str, dict[str, Any] | None]:
    section = "tool:pytest" if path.suffix == ".cfg" else "pytest"
    sections = iniconfig.IniConfig(path, data=text).sections
    return section, dict(sections[section]) if section in sections else None
