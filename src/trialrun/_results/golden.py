"""Golden files, which hold the baselines of one test module. docs/formats.md describes the format."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject, to_utf8
from trialrun._core.redaction import holds_credential, redact_json
from trialrun._results.serialization import baseline_from_json, encode
from trialrun._runtime.files import read_versioned_json, unreadable, write_atomically

if TYPE_CHECKING:
    from trialrun._results.sections import Baseline

FORMAT = 1
_REMEDY = "bless again with --llm-bless"


def golden_folder(directory: Path) -> Path:
    return directory / ".trialrun" / "golden"


def golden_path(module: Path) -> Path:
    return golden_folder(module.parent) / f"{module.stem}.json"


def owner_of(name: str) -> str:
    """The name of a baseline, less the compared model that may end it."""
    return name if name.endswith("]") else name.rpartition(" @ ")[0] or name


def read_golden(path: Path) -> dict[str, Baseline]:
    """Each test's baseline by its name, or nothing if there is no file."""
    name, baselines = "tests", {}
    try:
        tests = _stored(path)
        # It may have been blessed where this was not known to be a secret. Criteria must still match, without it.
        has_secrets = holds_credential(tests)
        for name, stored in tests.items():
            baselines[name] = baseline_from_json(redact_json(stored, numbers=False) if has_secrets else stored)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise UsageError(unreadable(path, "baseline", f"{name} is damaged ({error!r})", _REMEDY)) from None
    return baselines


def readable_baselines(path: Path) -> dict[str, Baseline]:
    """For a file that no running test depends on, where damage is no error."""
    try:
        return read_golden(path)
    except UsageError:
        return {}


def update_golden(path: Path, changes: Mapping[str, Baseline | None]) -> None:
    """None removes a baseline. The others stay as they are stored, with any keys that a later release gave them."""
    merged = {**_stored(path), **changes}
    if tests := {name: merged[name] for name in sorted(merged) if merged[name] is not None}:
        write_atomically(path, to_utf8(encode({"format": FORMAT, "tests": tests}, indent=2) + "\n"))
    else:
        path.unlink(missing_ok=True)


def _stored(path: Path) -> JsonObject:
    document = read_versioned_json(path, "baseline", FORMAT, UsageError, _REMEDY)
    return {} if document is None else document["tests"]
