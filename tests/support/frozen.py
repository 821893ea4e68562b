"""The frozen samples of stored formats."""

import json
import shutil
from pathlib import Path

SAMPLES = Path(__file__).parents[1] / "formats"


def lay_out(project, sample):
    shutil.copytree(SAMPLES / sample, project.path, dirs_exist_ok=True)
    (project.path / "recorded.py").rename(project.path / "test_recorded.py")


def paths_in(value, prefix=""):
    if isinstance(value, list):
        return {path for item in value for path in paths_in(item, f"{prefix}[]")}
    if isinstance(value, dict):
        return {
            path for name, item in value.items() for path in {f"{prefix}.{name}"} | paths_in(item, f"{prefix}.{name}")
        }
    return set()


def as_in(frozen, value):
    """`value` less the keys that have been added since `frozen` was written."""
    if isinstance(frozen, dict) and isinstance(value, dict):
        return {name: as_in(frozen[name], item) for name, item in value.items() if name in frozen}
    if isinstance(frozen, list) and isinstance(value, list) and len(frozen) == len(value):
        return list(map(as_in, frozen, value))
    return value


def assert_holds_the_findings(command, findings):
    """Only other programs read these files, so it is the writer that must keep to the sample."""
    frozen = json.loads((SAMPLES / f"findings-1-{command}.json").read_bytes())
    assert as_in(frozen, findings) == frozen
