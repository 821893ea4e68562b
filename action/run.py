"""The Action's first step: run the suite or merge its shards, write the job summary, and exit as that did."""

import argparse
import glob
import os
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

FILES = {"html": "report.html", "markdown": "comment.md", "json": "run.json"}


def command(folder: Path) -> list[str]:
    if pattern := os.environ.get("TRIALRUN_MERGE"):
        # Path.glob takes no absolute pattern. With no match, the command says that the file is missing.
        records = sorted(glob.glob(pattern, recursive=True)) or [pattern]  # noqa: PTH207
        return ["trialrun", "report", *(f"--{name}={folder / file}" for name, file in FILES.items()), "--", *records]
    reports = [f"--llm-{name}={folder / file}" for name, file in FILES.items()]
    return ["pytest", *arguments_given(), *reports]


def arguments_given() -> list[str]:
    splitter = shlex.shlex(os.environ.get("TRIALRUN_ARGS", "").replace(" \\\n", " "), posix=True)
    splitter.whitespace_split, splitter.commenters = True, ""
    if os.environ.get("RUNNER_OS") == "Windows":
        # There a backslash separates folders, also in what `github.workspace` and `runner.temp` expand to.
        splitter.escape = ""
    return list(splitter)


def copy_reports_asked_for(folder: Path) -> None:
    """The Action's own flags come last and win, so a path in `args` gets a copy."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in FILES:
        parser.add_argument(f"--llm-{name}", dest=name, nargs="?", type=Path)
    for name, path in vars(parser.parse_known_args(arguments_given())[0]).items():
        if path and (folder / FILES[name]).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / FILES[name], path)


def run(folder: Path) -> int:
    try:
        arguments = command(folder)
    except ValueError as error:
        print(f"::error::The input `args` cannot be split: {error}")
        return 4
    # A model's reply in the log could otherwise be read as a command to the runner.
    resume = secrets.token_hex(16)
    print(f"::stop-commands::{resume}", flush=True)
    status = subprocess.run([sys.executable, "-m", *arguments], check=False).returncode
    print(f"\n::{resume}::", flush=True)
    copy_reports_asked_for(folder)
    return status


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text)


def main() -> int:
    folder = Path(tempfile.mkdtemp(prefix="trialrun-", dir=os.environ["RUNNER_TEMP"]))
    status = run(folder)
    comment = folder / FILES["markdown"]
    if not comment.exists():
        # An earlier, green comment must not be left standing.
        comment.write_text(f"## \u274c trialrun: no report\n\nIt exited with status {status}. See the log.\n", "utf-8")
    append("GITHUB_STEP_SUMMARY", comment.read_text(encoding="utf-8"))
    append("GITHUB_OUTPUT", f"folder={folder}\nexit-status={status}\n")
    return status


if __name__ == "__main__":
    sys.exit(main())
