"""What the drafting and scanning commands share: the project's settings, safe output, spend and the exit status."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from trialrun._authoring.project import find_config, options_of
from trialrun._core.calls import Call
from trialrun._core.errors import ProviderError, TrialrunError, UsageError
from trialrun._core.jsonish import JsonObject
from trialrun._core.redaction import redact
from trialrun._core.text import dollars, plural, printable
from trialrun._core.usage import Usage
from trialrun._models.model import Model, configured_spec
from trialrun._results.record import OUTAGE_STATUS
from trialrun._runtime.context import configured, current_journal, owned_by
from trialrun._runtime.credentials import note_credentials
from trialrun._runtime.journal import Journal


def say(text: str = "", *, err: bool = False) -> None:
    """Models' and servers' text can neither restyle the terminal nor fail to encode."""
    encoding = getattr(sys.stderr if err else sys.stdout, "encoding", None) or "utf-8"
    click.echo(printable(redact(text)).encode(encoding, "backslashreplace").decode(encoding), err=err)


def status_for(errors: Iterable[BaseException | None]) -> int:
    outages = [isinstance(error, ProviderError) and error.transient for error in errors]
    return 0 if not outages else OUTAGE_STATUS if all(outages) else 1


def required_model(spec: str | None, purpose: str, max_tokens: int | None = None) -> Model:
    if (chosen := spec or configured_spec()) is None:
        raise UsageError(
            f"No model is set {purpose}. Pass --model, or set llm_model or TRIALRUN_MODEL, to a spec such as "
            "openai:gpt-5.4-mini."
        )
    return Model(chosen, max_tokens=max_tokens)


@contextmanager
def session() -> Iterator[None]:
    """Turns an error into a line and an exit status, and prints the spend however the command ends."""
    journal = Journal()
    try:
        with configured(**options_of(find_config(Path()))), owned_by(journal=journal):
            note_credentials("", ())
            try:
                yield
            finally:
                for message in journal.warnings:
                    say(f"Warning: {message}", err=True)
                if journal.calls:
                    say(_spend_line(journal.calls))
    except (TrialrunError, OSError) as error:
        say(f"Error: {error}", err=True)
        raise SystemExit(status_for([error])) from None


def also_spent(trace: list[JsonObject]) -> None:
    """Count the calls that another process made, from the lines of its trace."""
    if (journal := current_journal()) is not None:
        journal.calls += [
            Call(
                model=line["model"],
                messages=[],
                usage=Usage(**line["usage"]),
                cost=line["cost"],
                _source=line["source"],
            )
            for line in trace
            if line["kind"] == "llm"
        ]


def _spend_line(calls: list[Call]) -> str:
    live = [call for call in calls if call._source == "live"]
    costs, usage = [call.cost for call in live], sum((call.usage for call in live), Usage())
    replayed = f" {len(calls) - len(live):,} more came from recordings." if len(live) < len(calls) else ""
    known = sum(cost for cost in costs if cost is not None)
    spent = dollars(known)
    if None in costs:
        spent = f"{spent} plus an unknown amount" if known else "an unknown amount"
    hint = " Add the missing price to llm_prices." if None in costs else ""
    tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    return f"Spent {spent} on {plural(len(costs), 'model call')}: {tokens}.{replayed}{hint}"
