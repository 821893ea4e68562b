"""Set up a virtual environment and run one task in it. It needs nothing but Python 3.11 or later.

python dev.py demo [ARGS]          the example suite, from its recordings
python dev.py test [ARGS]          the tests; ARGS go to pytest
python dev.py test --quick         less those that start a pytest, a browser or an MCP server
python dev.py test-lowest [ARGS]   some of them again, on the lowest versions that we declare
python dev.py lint                 ruff, mypy and import-linter
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
PINS = ROOT / "requirements-dev.txt"
LOWEST = ROOT / "requirements-lowest.txt"
# Those on the MCP SDK, on pydantic, on pytest's private parts, and on the libraries that price, decode and import.
VERSION_BOUND = (
    "mcp_ or real_servers or test_agent.py or test_endings or ends_green or structured or test_trials or another_plugin"
    " or test_compat or test_costs or test_decoding or test_surface"
)
IN_PARALLEL = ["-n", "auto", "--maxprocesses", "4", "--dist", "worksteal"]
NODE_SERVERS = [f"@modelcontextprotocol/server-{name}@2026.8.31" for name in ("everything", "filesystem")]


def run(program: str, *arguments: str, folder: Path = ROOT) -> None:
    if status := subprocess.run([str(PROGRAMS / program), *arguments], cwd=folder, check=False).returncode:
        sys.exit(status)


def pip_install(*arguments: str) -> None:
    # Most of what is installed is never imported, so compiling on first use is a minute quicker.
    run("python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile", *arguments)


def install(name: str, *requirements: str) -> None:
    """Install once, and again whenever the dependencies change."""
    wanted = hashlib.sha256(PINS.read_bytes() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = ENVIRONMENT / f"installed-{name}"
    if stamp.exists() and stamp.read_text(encoding="utf-8") == wanted:
        return
    print(f"Installing into {ENVIRONMENT} ...", flush=True)
    if not any(PROGRAMS.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True)
    pip_install(*requirements, "--editable", ".")
    stamp.write_text(wanted, encoding="utf-8")


def install_node_servers() -> None:
    for server in NODE_SERVERS:
        stamp = ENVIRONMENT / f"installed-{server.rpartition('/')[2]}"
        if not stamp.exists() and (npm := shutil.which("npm")):
            run(npm, "install", "--prefix", str(ENVIRONMENT), "--ignore-scripts", "--no-audit", "--no-fund", server)
            stamp.touch()


def prefer_lowest() -> None:
    """Ahead of the pinned versions on the path, which real MCP servers still get, as they inherit no PYTHONPATH."""
    folder = ENVIRONMENT / f"lowest-{hashlib.sha256(LOWEST.read_bytes()).hexdigest()[:12]}" / "site-packages"
    if not folder.exists():
        pip_install("--no-deps", "--target", str(folder), "--requirement", str(LOWEST))
    os.environ["PYTHONPATH"] = str(folder)


def main(task: str = "", *arguments: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"trialrun needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    # With no bytecode kept, each of the tests' many subprocesses would compile everything again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if task == "demo":
        install("demo", "--constraint", str(PINS))
        run("python", "-m", "trialrun", "demo", *arguments, folder=Path.cwd())
    elif task == "test":
        install("tools", "--requirement", str(PINS))
        install_node_servers()
        run("python", "-m", "pytest", *(IN_PARALLEL if set(arguments) <= {"--quick"} else ()), *arguments)
    elif task == "test-lowest":
        install("tools", "--requirement", str(PINS))
        install_node_servers()
        prefer_lowest()
        run("python", "-m", "pytest", *IN_PARALLEL, *(arguments or ["-k", VERSION_BOUND]))
    elif task == "lint":
        install("tools", "--requirement", str(PINS))
        run("ruff", "check", ".")
        run("ruff", "format", "--check", ".")
        run("mypy")
        run("mypy", "--platform", "win32", "--cache-dir", ".mypy_cache/win32")
        run("lint-imports")
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
