"""`trialrun capture`: recorded conversations as regression tests."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from trialrun._exports.conversation import Conversation


@click.command(short_help="Turn production traces into regression tests.")
@click.argument("trace", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE", help="Default: tests/test_<TRACE's name>.py.")
@click.option("--conversation", "which", metavar="WHICH", help="Its number in the list, its id, or text that it holds.")
@click.option(
    "--cases",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write every conversation, or those that --conversation finds, to this .jsonl, .json or .yaml case file.",
)
@click.option("--list", "only_list", is_flag=True, help="List the conversations, and write nothing.")
def capture(trace: Path, out: Path | None, which: str | None, cases: Path | None, *, only_list: bool) -> None:
    """Write a test that sends recorded conversations again, with their tools stubbed, and checks the tool calls.

    TRACE is anything that load_traces reads: OTLP JSON, an export of Langfuse, LangSmith or Phoenix, JSON or JSONL of
    messages, or a file from Tracer or --llm-trace. It calls no model and overwrites nothing. Matches of llm_redact are
    left out of all that it writes.
    """
    from trialrun._authoring.files import slug
    from trialrun._authoring.project import find_config, options_of, tests_folder
    from trialrun._cli.capture_cases import check_targets, write_cases
    from trialrun._cli.capture_listing import choose_one, find, list_all, opened
    from trialrun._cli.session import session
    from trialrun._core.errors import UsageError
    from trialrun._core.redaction import redact
    from trialrun._runtime.context import current_config, reconfigured

    if only_list and (cases or out):
        raise click.UsageError("--list writes nothing, so it takes neither --cases nor --out.")
    if which is not None and not which.strip():
        raise click.UsageError("--conversation is empty. Give a number, an id or some text.")
    with session():
        if out and out.suffix != ".py":
            raise UsageError(f"--out is {out}, which pytest would not run. Name a file such as tests/test_refund.py.")
        stem = Path(redact((cases or trace).name).removesuffix(".gz")).stem
        named = out or tests_folder() / f"test_{slug(stem, 'captured')}.py"
        if cases:
            check_targets(cases, named)
        # The files may be going into another project than the one that we are in.
        others = [options_of(find_config(path.parent))["redact"] for path in (named, cases) if path]
        patterns = dict.fromkeys(each for listed in (current_config().redact, *others) for each in listed)
        with reconfigured(redact=tuple(patterns)), opened(trace) as export:
            conversations, found = find(export, which)
            if only_list:
                list_all(conversations, found)
            elif cases:
                write_cases(conversations, found, cases, named)
            else:
                position = choose_one(conversations, found, which)
                number = conversations.number(position).replace("+", "_whole")
                numbered = named.with_stem(f"{named.stem}_{number}") if which and not out else named
                _write_test(conversations[position], trace, numbered, is_one_of_many=len(conversations) > 1)


def _write_test(conversation: Conversation, trace: Path, out: Path, *, is_one_of_many: bool) -> None:
    from trialrun._authoring.captured_test import write_test
    from trialrun._authoring.files import slug, write_new
    from trialrun._authoring.tidying import prose_in, tidy
    from trialrun._cli.capture_cases import pytest_command, redaction_status
    from trialrun._cli.session import say
    from trialrun._core.errors import UsageError
    from trialrun._core.text import plural

    try:
        script = tidy(conversation)
        source = write_test(script, slug(out.stem.removeprefix("test_"), "captured"))
        compile(source, "captured", "exec")
    except (RecursionError, SyntaxError, MemoryError):
        raise UsageError(f"{trace} has a value that is nested too deeply for Python source. Shorten it.") from None
    if not write_new(out, source):
        raise UsageError(f"{out} exists already, and was left as it is. Name another file with --out.")
    made = [call for turn in script.turns for call in turn.calls]
    origin = f" from {conversation.id}" if is_one_of_many else ""
    size = f"{plural(len(script.turns), 'turn')}, {plural(len(made), 'tool call')}"
    say(f"Wrote {out}{origin}: {size}. No model was called.")
    for note in script.notes:
        say(note.text)
    if script.is_judged:
        say("No tool was called, so a judge compares each reply with the recorded one.")
    if loose := {f"{call.name}({name})" for call in made for name in prose_in(call)}:
        say(f"These arguments look like prose, so any text passes for them: {', '.join(sorted(loose))}.")
    say(f"{redaction_status()}. Read the file for personal data before you commit it.")
    say(f"Correct its assertions to what should have happened, then run: {pytest_command(out)}")
