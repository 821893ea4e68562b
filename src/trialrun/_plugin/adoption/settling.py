"""The end of a run that found renames: baselines follow their cassettes, and the summary says what happened.

Golden files are written once, here, since one of them holds the baselines of thousands of cases.
"""

from __future__ import annotations

import shutil
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pytest

from trialrun._core.errors import UsageError
from trialrun._core.text import plural, printable
from trialrun._plugin.adoption.names import hash_of, module_of
from trialrun._plugin.adoption.renames import Rename, has_moved, loans_folder, may_write, moves_folder, read_note
from trialrun._plugin.collect.owners import function_of, name_hash
from trialrun._results.golden import golden_path, owner_of, read_golden, update_golden
from trialrun._runtime.context import current_config
from trialrun._runtime.locks import exclusive


def settle(session: pytest.Session, found: list[Rename]) -> list[str]:
    """The lines for the terminal."""
    root, mode = session.config.rootpath, current_config().mode
    shutil.rmtree(loans_folder(), ignore_errors=True)
    is_blessing, lines = session.config.option.llm_bless, []
    # Notes tell of what a crashed worker or a killed run has moved.
    writes = may_write() or is_blessing
    notes = {path: read_note(path) for path in moves_folder(root).glob("*.json")} if writes else {}
    renames = list(dict.fromkeys([*found, *(each for each in notes.values() if each and has_moved(each, root))]))
    try:
        _move_baselines([each for each in renames if each.baseline_name and (each.is_moved or is_blessing)], root)
    except (OSError, UsageError) as error:
        session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR
        lines.append(f"Could not move a baseline, which the next run will try again: {error}")
    else:
        with suppress(OSError):
            for path in notes:
                path.unlink(missing_ok=True)
            if writes:
                moves_folder(root).rmdir()
    for folder in {(root / each.old_cassette).parent for each in renames if each.is_moved or is_blessing}:
        _remove_if_empty(folder, folder.parent, folder.parents[1] / "golden", folder.parents[1])
    return [printable(line) for line in [*_summary(renames, mode), *lines]]


def _move_baselines(renames: list[Rename], root: Path) -> None:
    by_files: dict[tuple[Path, Path], dict[str, str]] = defaultdict(dict)
    for rename in renames:
        old, new = root / rename.old_cassette, root / rename.new_cassette
        by_files[golden_path(module_of(old)), golden_path(module_of(new))][hash_of(old)] = rename.baseline_name or ""
    for (source, target), new_names in by_files.items():
        moving = {name: each for name, each in read_golden(source).items() if name_hash(owner_of(name)) in new_names}
        if not moving:
            continue
        # The new ones first, so that a kill loses none.
        with exclusive(target):
            present = read_golden(target)
            names = {new_names[name_hash(owner_of(old))] + old.removeprefix(owner_of(old)): old for old in moving}
            update_golden(target, {new: moving[old] for new, old in names.items() if new not in present})
        with exclusive(source):
            update_golden(source, dict.fromkeys(moving))


def _remove_if_empty(*folders: Path) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def _summary(renames: list[Rename], mode: str) -> list[str]:
    groups: dict[tuple[bool, str, str], list[Rename]] = defaultdict(list)
    for rename in sorted(renames, key=lambda each: each.old_name):
        # Live mode has no use for recordings.
        if rename.is_moved or rename.baseline_name or mode != "live":
            groups[rename.is_moved, *_what_changed(rename)].append(rename)
    lines = [_line(group, old, new, mode) for (_, old, new), group in groups.items()]
    if any(not is_moved for is_moved, _, _ in groups):
        lines.append("The names changed and the requests did not. Run with --llm-mode=auto to move the files.")
    return lines


def _what_changed(rename: Rename) -> tuple[str, str]:
    """Both names, less the case and any other ending that they share."""
    old, new = (_parts(name) for name in (rename.old_name, rename.new_name))
    while len(old) > 1 and len(new) > 1 and old != new and old[-1] == new[-1]:
        old, new = old[:-1], new[:-1]
    return "::".join(old), "::".join(new)


def _parts(name: str) -> list[str]:
    module, _, owner = name.partition("::")
    return [module, *function_of(owner).split("::")]


def _line(group: list[Rename], old: str, new: str, mode: str) -> str:
    is_moved, blessed = group[0].is_moved, sum(each.baseline_name is not None for each in group)
    verb, to = ("Moved", "to") if is_moved else ("Borrowed", "for")
    has_recordings = is_moved or mode != "live"
    if len(group) == 1:
        what = " and ".join(["cassette"] * has_recordings + ["baseline"] * blessed)
        return f"{verb} the {what} of {group[0].old_name} {to} {group[0].new_name}."
    counts = [plural(len(group), "cassette")] * has_recordings + [plural(blessed, "baseline")] * bool(blessed)
    return f"{verb} {' and '.join(counts)} of {old} {to} {'its new ids' if old == new else new}."
