"""`trialrun init`: its options. The work is in setting_up.py, which is slow to import."""

from __future__ import annotations

from pathlib import Path

import click


@click.command(short_help="Set a project up, and draft cases from a prompt.")
@click.argument("prompt_file", required=False, type=click.Path(path_type=Path))
@click.option("--model", metavar="SPEC", help="The model to test, which also drafts the cases. Default: llm_model.")
@click.option("--judge", metavar="SPEC", help="The model that grades replies, saved as llm_judge.")
@click.option("--cases", "count", type=click.IntRange(1, 50), default=4, metavar="N", help="Of each kind. Default: 4.")
def init(prompt_file: Path | None, model: str | None, judge: str | None, count: int) -> None:
    """Add pytest settings, a first test that needs no key, and GitHub workflows for pull requests and nightly drift.

    With PROMPT_FILE, a system prompt, a model also drafts happy-path, edge and must-refuse cases in three calls, and a
    test is written to run them. Files and settings that exist are kept as they are.
    """
    from trialrun._cli.session import session
    from trialrun._cli.setting_up import run_init

    with session():
        run_init(prompt_file, model, judge, count)
