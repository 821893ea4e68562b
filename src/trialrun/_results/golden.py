"""Golden files, which hold the baselines of one test module. docs/reference/formats.md describes the format."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject, to_utf8
from trialrun._core.redaction import holds_credential, redact_json
from trialrun._results.serialization import baseline_from_json, encode
from trialrun._runtime.context import current_config
from trialrun._runtime.files import read_versioned_json, unreadable, write_atomically

if TYPE_CHECKING:
    from trialrun._results.merging import Versions
    from trialrun._results.sections import Baseline

FORMAT = 1
_REMEDY = "bless again with --llm-bless"


class _Stored(NamedTuple):
    versions: Versions
    # If the file holds conflict markers: the tests in which its sides differ.
    merged: list[str] | None = None


def golden_folder(directory: Path) -> Path:
    return directory / ".trialrun" / "golden"


def golden_path(module: Path) -> Path:
    return golden_folder(module.parent) / f"{module.stem}.json"


def owner_of(name: str) -> str:
    """The name of a baseline, less the compared model that may end it."""
    return name if name.endswith("]") else name.rpartition(" @ ")[0] or name


def read_golden(path: Path) -> dict[str, Baseline]:
    """Each test's baseline by its name, or nothing if there is no file.

    A file with conflict markers is merged, with a warning, and is left clean if this run may write.
    """
    stored = _stored(path)
    baselines = _baselines(path, stored.versions)
    if stored.merged is not None:
        from trialrun._results.merging import announce

        announce(path, stored.versions, stored.merged, is_clean=_clean(path))
    return baselines


def readable_baselines(path: Path) -> dict[str, Baseline]:
    """For a file that no running test depends on, where damage is no error and nothing is written."""
    try:
        return _baselines(path, _stored(path).versions)
    except UsageError:
        return {}


def is_conflicted(baseline: Baseline | None) -> bool:
    """Whether both sides of a merge changed it, so that no test may be held to it."""
    return hasattr(baseline, "versions")


def update_golden(path: Path, changes: Mapping[str, Baseline | None]) -> None:
    """None removes a baseline. The others stay as they are stored, with any keys that a later release gave them."""
    stored = _stored(path)
    changed: dict[str, Any] = {name: getattr(each, "versions", [each]) for name, each in changes.items()}
    versions = {name: each for name, each in sorted((stored.versions | changed).items()) if each != [None]}
    if versions:
        tests = {name: each[0] for name, each in versions.items()}
        conflicts = {name: each[1:] for name, each in versions.items() if len(each) > 1}
        document = {"format": FORMAT, "tests": tests} | ({"conflicts": conflicts} if conflicts else {})
        write_atomically(path, to_utf8(encode(document, indent=2) + "\n"))
    else:
        path.unlink(missing_ok=True)
    if changes and stored.merged is not None:
        from trialrun._results.merging import announce

        announce(path, versions, stored.merged, is_clean=True)


def _baselines(path: Path, versions: Versions) -> dict[str, Baseline]:
    baselines = {}
    # It may have been blessed where this was not known to be a secret. Criteria must still match, without it.
    has_secrets = holds_credential(versions)
    for name, each in versions.items():
        try:
            first: Any = redact_json(each[0], numbers=False) if has_secrets else each[0]
            baselines[name] = baseline_from_json(first)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise _damaged(path, name, error) from None
        if len(each) > 1:
            from trialrun._results.merging import ConflictedBaseline

            baselines[name] = ConflictedBaseline(baselines[name], each)
    return baselines


def _stored(path: Path) -> _Stored:
    try:
        document = read_versioned_json(path, "baseline", FORMAT, UsageError, _REMEDY)
    except UsageError:
        if (merged := _merged(path)) is None:
            raise
        return merged
    return _Stored({} if document is None else _versions(path, document))


def _merged(path: Path) -> _Stored | None:
    from trialrun._results.merging import merge
    from trialrun._runtime.conflicts import sides_of

    sent = current_config().sent_files
    try:
        content = path.read_bytes() if sent is None else sent[path]
    except (OSError, KeyError):
        return None
    if (sides := sides_of(path, content)) is None:
        # Another process may have just cleaned it.
        with suppress(UsageError):
            if document := read_versioned_json(path, "baseline", FORMAT, UsageError, _REMEDY):
                return _Stored(_versions(path, document))
        return None
    if not (_is_golden(sides.ours) and _is_golden(sides.theirs)):
        return None
    base = _versions(path, sides.base) if _is_golden(sides.base) else {}
    return _Stored(*merge(base, _versions(path, sides.ours), _versions(path, sides.theirs)))


def _is_golden(document: object) -> bool:
    return isinstance(document, dict) and document.get("format") == FORMAT and isinstance(document.get("tests"), dict)


def _versions(path: Path, document: JsonObject) -> Versions:
    part = "tests"
    try:
        versions = {name: [each] for name, each in document[part].items()}
        part = "conflicts"
        for name, others in document.get(part, {}).items():
            versions.setdefault(name, []).extend(others)
    except (LookupError, TypeError, AttributeError) as error:
        raise _damaged(path, part, error) from None
    # Deleting a test's entry by hand leaves its other version standing.
    return {name: each for name, each in versions.items() if each not in ([], [None]) or name in document["tests"]}


def _damaged(path: Path, part: str, error: Exception) -> UsageError:
    return UsageError(unreadable(path, "baseline", f"{part} is damaged ({error!r})", _REMEDY))


def _clean(path: Path) -> bool:
    from trialrun._runtime.locks import exclusive

    config = current_config()
    if config.mode not in ("auto", "record") or config.sent_files is not None:
        return False
    try:
        with exclusive(path):
            update_golden(path, {})
    except OSError:
        # A read-only checkout can still run its tests.
        return False
    return True
