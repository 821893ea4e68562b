"""What a runner needs for the Node project in the working directory."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from trialrun._authoring.files import read_manifest
from trialrun._core.jsonish import JsonObject, as_object

# Corepack gives the version that package.json asks for. Node has come without it since 25.
_COREPACK = ("command -v corepack > /dev/null || npm install --global corepack", "corepack enable")
# By its lock file, what installs a package manager, and how that installs the project.
_MANAGERS = {
    "pnpm-lock.yaml": (_COREPACK, "pnpm install --frozen-lockfile"),
    "yarn.lock": (_COREPACK, "yarn install --frozen-lockfile"),
    "bun.lock": (("npm install --global bun",), "bun install --frozen-lockfile"),
    "bun.lockb": (("npm install --global bun",), "bun install --frozen-lockfile"),
    "npm-shrinkwrap.json": ((), "npm ci"),
    "package-lock.json": ((), "npm ci"),
}


class NodeProject(NamedTuple):
    """`file` lists the dependencies, and `version` is an input of actions/setup-node, as a line of YAML."""

    file: str
    version: str
    commands: list[str]


def node_project(*, builds: bool) -> NodeProject | None:
    """With `builds`, the commands end with the project's build script, if it has one."""
    if (package := read_manifest(Path("package.json"), json.loads)) is None:
        return None
    file = next((name for name in _MANAGERS if Path(name).is_file()), "package.json")
    preparing, install = _MANAGERS.get(file, ((), "npm install"))
    commands = [*preparing, install]
    if builds and "build" in as_object(package.get("scripts")):
        commands.append(f"{install.split()[0]} run build")
    return NodeProject(file, _version(package), commands)


def _version(package: JsonObject) -> str:
    files = [name for name in (".nvmrc", ".node-version") if Path(name).is_file()]
    if any("node" in as_object(package.get(key)) for key in ("volta", "engines")):
        files.append("package.json")
    return f"node-version-file: {files[0]}" if files else "node-version: lts/*"
