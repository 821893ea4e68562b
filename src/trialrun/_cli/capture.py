"""`trialrun capture`: a recorded conversation as a regression test."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from trialrun._authoring.conversations import Conversation

_MOST_LISTED = 30


@click.command(short_help="Turn a production trace into a regression test.")
@click.argument("trace", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE", help="Default: tests/test_<TRACE's name>.py.")
@click.option("--conversation", "number", type=click.IntRange(1), metavar="N", help="Which one, if TRACE has several.")
def capture(trace: Path, out: Path | None, number: int | None) -> None:
    """Write a test that sends a recorded conversation again, with its tools stubbed, and checks the tool calls.

    TRACE is a JSONL file from Tracer or --llm-trace, or JSON: a list of OpenAI, Anthropic, LangChain or Vercel
    messages, a request that holds them, or a Langfuse trace. It calls no model and overwrites nothing. Matches of
    llm_redact are left out of the test.
    """
    from trialrun._authoring.files import slug
    from trialrun._authoring.project import find_config, options_of, tests_folder
    from trialrun._cli.session import session
    from trialrun._core.errors import UsageError
    from trialrun._runtime.context import current_config, reconfigured

    with session():
        out = out or tests_folder() / f"test_{slug(trace.stem, 'captured')}{f'_{number}' if number else ''}.py"
        if out.suffix != ".py":
            raise UsageError(f"--out is {out}, which pytest would not run. Name a file such as tests/test_refund.py.")
        # The test may be going into another project than the one that we are in.
        patterns = dict.fromkeys([*current_config().redact, *options_of(find_config(out.parent))["redact"]])
        with reconfigured(redact=tuple(patterns)):
            _capture(trace, out, number)


def _capture(trace: Path, out: Path, number: int | None) -> None:
    from trialrun._agents.stubs import expectation
    from trialrun._authoring.captured_test import write_test
    from trialrun._authoring.conversations import read_conversations
    from trialrun._authoring.files import slug, write_new
    from trialrun._authoring.tidying import tidy
    from trialrun._cli.session import say
    from trialrun._core.commands import command_line
    from trialrun._core.errors import UsageError
    from trialrun._core.text import plural
    from trialrun._runtime.context import current_config

    conversation = _choose(read_conversations(trace), trace, number)
    try:
        script = tidy(conversation)
        source = write_test(script, slug(out.stem.removeprefix("test_"), "captured"))
        compile(source, "captured", "exec")
    except (RecursionError, SyntaxError, MemoryError):
        raise UsageError(f"{trace} has a value that is nested too deeply for Python source. Shorten it.") from None
    if not write_new(out, source):
        raise UsageError(f"{out} exists already, and was left as it is. Name another file with --out.")
    calls = sum(len(message.tool_calls) for turn in script.turns for message in turn.after)
    say(f"Wrote {out}: {plural(len(script.turns), 'turn')}, {plural(calls, 'tool call')}. No model was called.")
    for note in script.notes:
        say(note)
    made = [call for turn in script.turns for message in turn.after for call in message.tool_calls]
    if loose := {
        f"{call.name}({name})" for call in made for name, value in expectation(call).args.items() if value is str
    }:
        say(f"These arguments look like prose, so any text passes for them: {', '.join(sorted(loose))}.")
    redacted = "Matches of llm_redact were blanked" if current_config().redact else "llm_redact is not set"
    say(f"{redacted}. Read the file for personal data before you commit it.")
    model = [] if current_config().model else ["--llm-model", "SPEC"]
    say(f"Correct its assertions to what should have happened, then run: {command_line('pytest', out, *model)}")


def _choose(conversations: list[Conversation], trace: Path, number: int | None) -> Conversation:
    from trialrun._cli.session import say
    from trialrun._core.errors import UsageError
    from trialrun._core.text import plural, shorten

    if len(conversations) >= (number or 1) and (number or len(conversations) == 1):
        return conversations[(number or 1) - 1]
    for position, each in list(enumerate(conversations, 1))[-_MOST_LISTED:]:
        opening = next((message.text for message in each.messages if message.role == "user"), "")
        say(f"{position:3}. {plural(len(each.messages), 'message')}: {shorten(opening, 70)!r}")
    raise UsageError(f"{trace} holds {plural(len(conversations), 'conversation')}. Choose one with --conversation N.")
