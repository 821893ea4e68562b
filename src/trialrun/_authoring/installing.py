"""The commands that install trialrun and the project in the working directory on a runner."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import NamedTuple

from trialrun._authoring.files import read_manifest
from trialrun._authoring.node import node_project
from trialrun._core.jsonish import JsonObject, as_object

INSTALL_TRIALRUN = 'python -m pip install "$TRIALRUN_SOURCE"'
# The usual names of the extra, the group or the file that holds what tests need.
_FOR_TESTS = ("dev", "test", "tests", "testing")
_REQUIREMENTS = (
    "requirements.txt",
    *(
        form.format(name)
        for form in ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "requirements/{}.txt")
        for name in _FOR_TESTS
    ),
)


class Installation(NamedTuple):
    """`files` are those that the commands take the project's dependencies from. `node` says which Node to set up."""

    files: list[str]
    commands: list[str]
    node: str | None = None


def installation() -> Installation:
    python = _for_python()
    # Beside a Python project, a build is mostly that of a front end, which is slow and which no test needs.
    if (node := node_project(builds=not python.files)) is None:
        return python
    return Installation([*python.files, node.file], [*python.commands, *node.commands], node.version)


def _for_python() -> Installation:
    """trialrun is installed from its source even if the project lists it, so no index is asked for that name."""
    pyproject = read_manifest(Path("pyproject.toml"), tomllib.loads) or {}
    project = as_object(pyproject.get("project"))
    extras = [name for name in _FOR_TESTS if name in as_object(project.get("optional-dependencies"))]
    groups = "".join(f" --group {name}" for name in _FOR_TESTS if name in as_object(pyproject.get("dependency-groups")))
    if Path("uv.lock").is_file():
        wanted = "".join(f" --extra {name}" for name in extras) + groups
        return Installation(
            ["uv.lock"],
            [
                "python -m pip install uv",
                f"uv sync --frozen --no-install-package trialrun{wanted}",
                'uv pip install "$TRIALRUN_SOURCE"',
                'echo "$PWD/.venv/bin" >> "$GITHUB_PATH"',
            ],
        )
    files, commands = [name for name in _REQUIREMENTS if Path(name).is_file()], []
    if files:
        commands += [
            "# pip freeze lists trialrun by its path on your machine.",
            f"sed -i '/^trialrun.*@ *file:/d' {' '.join(files)}",
            "python -m pip install" + "".join(f" -r {name}" for name in files),
        ]
    own = _own_dependencies(pyproject, extras)
    if groups:
        own += ['python -m pip install "pip>=25.1"', f"python -m pip install{groups}"]
    if own:
        files.append("pyproject.toml" if project or groups or not Path("setup.py").is_file() else "setup.py")
    commands += own
    if not commands:
        commands = ["if [ -f requirements.txt ]; then python -m pip install -r requirements.txt; fi"]
    return Installation(files, [INSTALL_TRIALRUN, *commands])


def _own_dependencies(pyproject: JsonObject, extras: list[str]) -> list[str]:
    project, poetry = as_object(pyproject.get("project")), as_object(as_object(pyproject.get("tool")).get("poetry"))
    builds = "build-system" in pyproject or Path("setup.py").is_file() or (project and Path("src").is_dir())
    if builds and poetry.get("package-mode") is not False:
        return [f'python -m pip install -e ".[{",".join(extras)}]"' if extras else "python -m pip install -e ."]
    if not project:
        return []
    lists = "".join(f', *project["optional-dependencies"]["{name}"]' for name in extras)
    return [
        "# The project is not a package that pip could build, so only its dependencies are installed.",
        "python - > \"$RUNNER_TEMP/dependencies.txt\" <<'END'",
        "import tomllib",
        'project = tomllib.load(open("pyproject.toml", "rb"))["project"]',
        f'print(*project.get("dependencies", []){lists}, sep="\\n")',
        "END",
        'python -m pip install -r "$RUNNER_TEMP/dependencies.txt"',
    ]
