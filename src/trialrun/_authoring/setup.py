"""A project's settings."""

from __future__ import annotations

import json
import re
import shlex
from pathlib import Path

from trialrun._authoring.files import write_new
from trialrun._authoring.project import ConfigFile, find_config, read_config
from trialrun._core.errors import UsageError
from trialrun._models.providers import parse_spec
from trialrun._pipeline.prices import has_a_price
from trialrun._runtime.context import current_config
from trialrun._runtime.files import write_atomically

_DEFAULTS = """\
# So that tests can import the modules beside this file.
pythonpath = .
# If you keep a copy of trialrun in this repository, its own tests are not yours to run.
addopts = --ignore={copy}
# Regexes, one a line, for text that changes on every run, such as today's date.
# llm_ignore =
# The most that one run may spend on live calls, in dollars.
# llm_budget = 2
# A budget refuses a model with no known price. One a line: MODEL INPUT OUTPUT, in dollars per million tokens.
# llm_prices =
# Regexes, one a line, for text that must not be stored.
# llm_redact =
"""


def add_settings(wanted: dict[str, str | bool], copy: str | None) -> str:
    """Add the keys that are not set yet, and say what was done. `copy` is the folder of a vendored trialrun."""
    config = find_config(Path())
    if config is None:
        defaults = _DEFAULTS.format(copy=shlex.quote(copy or "vendor/trialrun"))
        write_new(Path("pytest.ini"), "".join(["[pytest]\n", *_lines(wanted, ".ini", "\n"), defaults]))
        return "Wrote pytest.ini"
    name = config.path.name if config.path.parent == Path().resolve() else str(config.path)
    if not (missing := {key: value for key, value in wanted.items() if key not in config.values}):
        return f"Kept {name}, which already sets {', '.join(wanted)}"
    # A file in a folder above may serve other projects too.
    if name == config.path.name and _insert(config, missing):
        return f"Added {', '.join(missing)} to {name}"
    return f"Kept {name}. Add this to its [{config.section}]: {'; '.join(_lines(missing, config.path.suffix, ''))}"


def _lines(values: dict[str, str | bool], suffix: str, end: str) -> list[str]:
    return [f"{key} = {_written(value, suffix)}{end}" for key, value in values.items()]


def _written(value: str | bool, suffix: str) -> str:
    return value if isinstance(value, str) and suffix != ".toml" else json.dumps(value, ensure_ascii=False)


def _insert(config: ConfigFile, missing: dict[str, str | bool]) -> bool:
    """As text, so that every other byte stays, and only if the file then reads as it should."""
    text = config.path.read_bytes().decode("utf-8")
    newline = "\r\n" if "\r\n" in text else "\n"
    added = "".join(_lines(missing, config.path.suffix, newline))
    if header := re.search(rf"^\ufeff?\[{re.escape(config.section)}\].*\n?", text, re.MULTILINE):
        edited = text[: header.end()] + ("" if header[0].endswith("\n") else newline) + added + text[header.end() :]
    else:
        edited = f"{text}{newline if text else ''}[{config.section}]{newline}{added}"
    try:
        read = read_config(config.path, edited.removeprefix("\ufeff"))
    except UsageError:
        return False
    # Only TOML has booleans.
    as_text = {key: _written(value, ".ini") for key, value in missing.items()}
    if read is None or read.values != config.values | (missing if config.path.suffix == ".toml" else as_text):
        return False
    mode = config.path.stat().st_mode
    write_atomically(config.path.resolve(), edited.encode("utf-8"))
    config.path.chmod(mode)
    return True


def collects(folder: str) -> bool:
    """Whether the settings do nothing to keep a bare `pytest` out of this folder."""
    if (config := find_config(Path())) is None:
        return True
    excluded = " ".join([*config.lines("addopts"), *config.lines("norecursedirs")])
    starts = " ".join(config.lines("testpaths")).split() or ["."]
    return any(map(Path(folder).is_relative_to, starts)) and not any(part in excluded for part in Path(folder).parts)


def unpriced(specs: list[str]) -> list[str]:
    """The models that a budget would refuse to call."""
    models = (parse_spec(spec) for spec in dict.fromkeys(specs) if not spec.startswith("nli:"))
    return [
        model
        for provider, model in models
        if not (provider.free or has_a_price(model, current_config(), is_on_bedrock=provider.name == "bedrock"))
    ]
