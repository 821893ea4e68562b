"""Golden files, which hold the baselines of one test module. docs/formats.md describes the format."""

from __future__ import annotations

import json
from pathlib import Path
from types import NoneType
from typing import Any

from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject, to_utf8
from trialrun._runtime.files import read_versioned_json, unreadable, write_atomically

FORMAT = 1
_NUMBER = (int, float)
_FIELDS: dict[str, Any] = {
    **dict.fromkeys(("passed", "failed", "input_tokens", "output_tokens"), int),
    **dict.fromkeys(("scores", "tool_calls", "reply"), list),
    **dict.fromkeys(("figures", "verdicts"), dict),
    "cost_usd": (*_NUMBER, NoneType),
    "recordings": (str, NoneType),
}
_REMEDY = "bless again with --llm-bless"


def golden_folder(directory: Path) -> Path:
    return directory / ".trialrun" / "golden"


def golden_path(module: Path) -> Path:
    return golden_folder(module.parent) / f"{module.stem}.json"


def owner_of(name: str) -> str:
    """The name of a baseline, less the compared model that may end it."""
    return name if name.endswith("]") else name.rpartition(" @ ")[0] or name


def read_golden(path: Path) -> dict[str, JsonObject]:
    """Each test's baseline by its name, or nothing if there is no file."""
    document = read_versioned_json(path, "baseline", FORMAT, UsageError, _REMEDY)
    if document is None:
        return {}
    name = "tests"
    try:
        for name, baseline in document["tests"].items():  # noqa: B007
            _check(baseline)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise UsageError(unreadable(path, "baseline", f"{name} is damaged ({error!r})", _REMEDY)) from None
    return dict(document["tests"])


def readable_baselines(path: Path) -> dict[str, JsonObject]:
    """For a file that no running test depends on, where damage is no error."""
    try:
        return read_golden(path)
    except UsageError:
        return {}


def write_golden(path: Path, baselines: dict[str, JsonObject]) -> None:
    if not baselines:
        path.unlink(missing_ok=True)
        return
    document = {"format": FORMAT, "tests": dict(sorted(baselines.items()))}
    write_atomically(path, to_utf8(json.dumps(document, indent=2, ensure_ascii=False) + "\n"))


def _check(baseline: JsonObject) -> None:
    """People edit and merge these files by hand."""
    verdicts, scores = baseline["verdicts"].values(), baseline["scores"]
    texts = [*baseline["reply"], *(each["reason"] for each in verdicts)]
    texts += [call[part] for call in baseline["tool_calls"] for part in ("name", "args")]
    if wrong := [name for name, kind in _FIELDS.items() if not isinstance(baseline[name], kind)]:
        raise TypeError(f"{wrong[0]} has the wrong type")
    if not all(isinstance(text, str) for text in texts):
        raise TypeError("replies, reasons and tool calls are text")
    if not all(isinstance(figure, _NUMBER) for figure in baseline["figures"].values()):
        raise TypeError("figures are numbers")
    if not scores or not all(0 <= score <= 1 for score in scores):
        raise ValueError("scores are from 0 to 1")
    for each in verdicts:
        counted = type(each["passed"]) is int and 0 <= each["passed"] <= len(scores)
        if each["verdict"] not in ("PASS", "FAIL", "MIXED") or not counted:
            raise ValueError("a verdict is PASS, FAIL or MIXED, with its count of passes")
