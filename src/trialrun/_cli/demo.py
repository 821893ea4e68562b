"""`trialrun demo`: the example suite, replayed."""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path

import click

from trialrun._core.commands import command_line

_SUITE = Path(__file__).parents[1] / "_demo"
_SIGNATURE = "support_desk.py"
_REPORT = ".trialrun/runs/report.html"

_NEXT = """
That took no key and no network: the replies were recorded from small open models, most from SmolLM2-1.7B-Instruct.
Each xfail is a real mistake of that model. Next, in {folder}, which is an ordinary pytest project:

1. In support_desk.py, turn "two sentences" into "one sentence", and "working days" into "business days".
   The tests that use the prompt now miss their recordings, and show your edits as a diff:
     {trialrun} demo . -- test_support_desk.py
2. Find the edit that breaks a test. That needs the old recordings in git, and about 20 live calls: install trialrun's
   [local] extra, which downloads 3.4 GB once, or set an API key and change llm_model in pytest.ini.
     git init; git add .trialrun; git commit -m "Add the recordings"
     {trialrun} blame -- -k "returns or delivery"
3. Undo that edit, record the prompt, and list the rules of it that these two tests do not guard:
     {trialrun} demo . -- -k "returns or delivery" --llm-mode=auto
     {trialrun} mutate -- -k "returns or delivery"

To test an application of your own, follow docs/tutorial.md in trialrun's repository.
"""


def run_demo(folder: Path, pytest_arguments: list[str]) -> int:
    click.echo(f"Running the demo that is already in {folder}" if _place(folder) else f"Copied the demo to {folder}")
    command = [sys.executable, "-m", "pytest", "--llm-mode=replay", f"--llm-html={_REPORT}", *pytest_arguments]
    (folder / _REPORT).unlink(missing_ok=True)
    status = subprocess.run(command, cwd=folder, check=False).returncode
    if status == 0 and not pytest_arguments:
        click.echo(_NEXT.format(folder=folder, trialrun=_own_command()), nl=False)
    if (folder / _REPORT).exists():
        click.echo(f"\nOpen the report in a browser: {(folder / _REPORT).resolve()}")
    return status


def _place(folder: Path) -> bool:
    """Copy the suite, and say whether it was there already. Nothing is ever overwritten."""
    if (folder / _SIGNATURE).is_file():
        return True
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise click.ClickException(f"{folder} already holds something else. Name a new or empty folder for the demo.")
    try:
        leftovers = shutil.ignore_patterns("__pycache__", ".pytest_cache", "runs")
        # Installed files may be read-only, and the copy is there to be edited.
        shutil.copytree(_SUITE, folder, ignore=leftovers, copy_function=shutil.copyfile, dirs_exist_ok=True)
    except OSError as error:
        raise click.ClickException(f"Cannot copy the demo to {folder}: {error}") from None
    return False


def _own_command() -> str:
    """A command that works even if this environment is not activated."""
    found = shutil.which("trialrun")
    if found is not None and Path(found).parent == Path(sys.executable).parent:
        return "trialrun"
    return command_line(sys.executable, "-m", "trialrun")
