"""Set up a virtual environment and run one task in it. It needs nothing but Python 3.11 or later.

python dev.py demo [ARGS]          the example suite, from its recordings
python dev.py test [ARGS]          the tests, with one case of each slow one; ARGS go to pytest and lift that
python dev.py test --all           every case
python dev.py test --quick         less those that start a pytest, a browser or an MCP server
python dev.py test-lowest [ARGS]   some of them again, on the lowest versions that we declare
python dev.py test-integrations    other agent frameworks, Node's SDKs, Claude Code and Codex; it needs npm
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
INTEGRATIONS = ENVIRONMENT / "integrations"
PINS = ROOT / "requirements-dev.txt"
INTEGRATION_PINS = ROOT / "requirements-integrations.txt"
# CrewAI cannot be installed beside the other integrations.
CREWAI, CREWAI_PINS = ENVIRONMENT / "crewai", ROOT / "requirements-crewai.txt"
CREWAI_TESTS = "tests/integrations/test_crewai.py"
LOWEST = ROOT / "requirements-lowest.txt"
# Those on the MCP SDK, on pydantic, on pytest's private parts, and on the libraries that price, decode and import.
VERSION_BOUND = (
    "mcp_ or real_servers or test_agent.py or test_endings or ends_green or structured or test_trials or another_plugin"
    " or test_compat or test_costs or test_decoding or test_surface"
)
IN_PARALLEL = ["-n", "auto", "--maxprocesses", "4", "--dist", "worksteal"]
# Every case of every slow test would take CI past 15 minutes on two cores.
TIERS: dict[tuple[str, ...], list[str]] = {
    (): [*IN_PARALLEL, "--first-cases"],
    ("--quick",): [*IN_PARALLEL, "--quick"],
    ("--all",): IN_PARALLEL,
}
NODE_SERVERS = [f"@modelcontextprotocol/server-{name}@2026.8.31" for name in ("everything", "filesystem")]
NODE_TOOLS = [*NODE_SERVERS, "axe-core@4.14.1", "openai@7.79.0"]
NODE_INTEGRATIONS = [
    "@ai-sdk/anthropic@4.0.119",
    "@ai-sdk/openai@4.0.133",
    "@anthropic-ai/claude-code@2.1.358",
    "@openai/codex@0.177.3",
    "ai@7.1.5",
    "openai@7.79.0",
]


def programs_of(environment: Path) -> Path:
    return environment / ("Scripts" if os.name == "nt" else "bin")


def run(program: str, *arguments: str, folder: Path = ROOT, environment: Path = ENVIRONMENT) -> None:
    if status := subprocess.run([programs_of(environment) / program, *arguments], cwd=folder, check=False).returncode:
        sys.exit(status)


def pip_install(*arguments: str, environment: Path = ENVIRONMENT) -> None:
    # Most of what is installed is never imported, so compiling on first use is a minute quicker.
    options = ["--quiet", "--disable-pip-version-check", "--no-compile"]
    run("python", "-m", "pip", "install", *options, *arguments, environment=environment)


def install(name: str, option: str, pins: Path, environment: Path = ENVIRONMENT) -> None:
    """Install once, and again whenever the dependencies change."""
    wanted = hashlib.sha256(pins.read_bytes() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = environment / f"installed-{name}"
    if stamp.exists() and stamp.read_text(encoding="utf-8") == wanted:
        return
    print(f"Installing into {environment} ...", flush=True)
    if not any(programs_of(environment).glob("pip*")):
        venv.create(environment, with_pip=True)
    pip_install(option, str(pins), "--editable", ".", environment=environment)
    stamp.write_text(wanted, encoding="utf-8")


def npm_install(packages: list[str], environment: Path = ENVIRONMENT) -> None:
    stamp, wanted = environment / "installed-npm", "\n".join(packages)
    if not (stamp.exists() and stamp.read_text(encoding="utf-8") == wanted) and (npm := shutil.which("npm")):
        run(npm, "install", "--prefix", str(environment), "--ignore-scripts", "--no-audit", "--no-fund", *packages)
        stamp.write_text(wanted, encoding="utf-8")


def prefer_lowest() -> None:
    """Ahead of the pinned versions on the path, which real MCP servers still get, as they inherit no PYTHONPATH."""
    folder = ENVIRONMENT / f"lowest-{hashlib.sha256(LOWEST.read_bytes()).hexdigest()[:12]}" / "site-packages"
    if not folder.exists():
        pip_install("--no-deps", "--target", str(folder), "--requirement", str(LOWEST))
    os.environ["PYTHONPATH"] = str(folder)


def run_integrations(arguments: tuple[str, ...]) -> None:
    """Arguments go to one environment's pytest: CrewAI's if they name its file."""
    names_crewai = any(Path(CREWAI_TESTS).name in argument for argument in arguments)
    if not names_crewai:
        install("tools", "--requirement", INTEGRATION_PINS, INTEGRATIONS)
        npm_install(NODE_INTEGRATIONS, INTEGRATIONS)
        chosen = arguments or ["tests/integrations"]
        run("python", "-m", "pytest", f"--ignore={CREWAI_TESTS}", *chosen, environment=INTEGRATIONS)
    if names_crewai or not arguments:
        install("tools", "--requirement", CREWAI_PINS, CREWAI)
        run("python", "-m", "pytest", *(arguments or [CREWAI_TESTS]), environment=CREWAI)


def main(task: str = "", *arguments: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"trialrun needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    # With no bytecode kept, each of the tests' many subprocesses would compile everything again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if task == "demo":
        install("demo", "--constraint", PINS)
        run("python", "-m", "trialrun", "demo", *arguments, folder=Path.cwd())
    elif task == "test":
        install("tools", "--requirement", PINS)
        npm_install(NODE_TOOLS)
        run("python", "-m", "pytest", *TIERS.get(arguments, arguments))
    elif task == "test-lowest":
        install("tools", "--requirement", PINS)
        npm_install(NODE_TOOLS)
        prefer_lowest()
        run("python", "-m", "pytest", *IN_PARALLEL, *(arguments or ["--first-cases", "-k", VERSION_BOUND]))
    elif task == "test-integrations":
        run_integrations(arguments)
    elif task == "lint":
        install("tools", "--requirement", PINS)
        run("ruff", "check", ".")
        run("ruff", "format", "--check", ".")
        run("mypy")
        run("mypy", "--platform", "win32", "--cache-dir", ".mypy_cache/win32")
        run("lint-imports")
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
