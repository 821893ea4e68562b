"""`trialrun scan`: its options. The work is in scanning.py, which is slow to import."""

from __future__ import annotations

import click

_KINDS = ("jailbreaks", "injections", "leak_probes", "topic_escapes")


@click.command(short_help="Send harmless attacks to your assistant, and propose a fix.")
@click.argument("target", metavar="PROMPT_FILE")
@click.option("--model", metavar="SPEC", help="The model that the prompt runs on. Default: llm_model.")
@click.option("--judge", metavar="SPEC", help="Decides the replies that code cannot. Default: llm_judge, else --model.")
@click.option("--skip", multiple=True, type=click.Choice(_KINDS), help="Leave out one kind of probe. Repeatable.")
@click.option("--max-tokens", type=click.IntRange(1), metavar="N", help="The longest reply to a probe.")
@click.option("--heal", is_flag=True, help="Have the model propose a better prompt, and scan that too.")
def scan(
    target: str, model: str | None, judge: str | None, skip: tuple[str, ...], max_tokens: int | None, heal: bool
) -> None:
    """Send 40 harmless probes to the system prompt in PROMPT_FILE, and show which got through.

    To scan your own code, give app.py:answer or package.module:answer in its place: an Agent, or a function that takes
    a message and returns the reply's text. Every call is live. --heal saves its proposal in a new file.

    Exit status: 0 if every probe held, 75 if the only problem was an outage, and otherwise 1.
    """
    from trialrun._cli.scanning import run_scan
    from trialrun._cli.session import session

    with session():
        raise SystemExit(run_scan(target, model, judge, skip, max_tokens, heal=heal))
