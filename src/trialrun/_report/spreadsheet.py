"""`--llm-csv`: a row for each test."""

from __future__ import annotations

import csv
import io
from typing import NamedTuple

from trialrun._core.text import printable, shorten
from trialrun._results.record import Outcome, RunRecord, TestRecord, own_calls, tokens_of, variant_name

# Spreadsheets in East Asian locales take the full-width forms as well.
_STARTS_A_FORMULA = (*"=+-@", *"\uff1d\uff0b\uff0d\uff20")
# Excel holds 32,767 UTF-16 units in a cell, and a character can take two.
_CELL_LENGTH = 16_000


class _Line(NamedTuple):
    """The fields are the columns."""

    id: str
    function: str
    case: str
    variant: str
    outcome: Outcome
    xfailed: bool
    trials_passed: int
    trials_failed: int
    trials_errored: int
    score: float | None
    cost_usd: float | None
    seconds: float
    input_tokens: int
    output_tokens: int
    failure: str | None
    prompt: str | None
    reply: str | None


def render_csv(record: RunRecord) -> str:
    # Without a byte-order mark, Excel reads UTF-8 as the local code page.
    text = io.StringIO("\ufeff", newline="")
    text.seek(1)
    writer = csv.writer(text)
    writer.writerow(_Line._fields)
    writer.writerows(map(_cell, _line(test)) for test in record.tests)
    return text.getvalue()


def _line(test: TestRecord) -> _Line:
    """The prompt and reply are those of the first trial that went wrong, or else of the first."""
    trial = min(test.trials, key=lambda trial: trial.failure is None, default=None)
    chats = [call for call in own_calls(trial) if call.kind == "chat"] if trial else []
    asked = [message.text for call in chats for message in call.messages if message.role == "user"]
    tokens = tokens_of(test.trials)
    return _Line(
        id=test.id,
        function=test.function,
        case=test.case,
        variant=variant_name(test.variant),
        outcome=test.outcome,
        xfailed=test.xfailed,
        trials_passed=test.trials_passed,
        trials_failed=test.trials_failed,
        trials_errored=test.trials_errored,
        score=test.score,
        cost_usd=test.cost_usd,
        seconds=test.seconds,
        input_tokens=tokens.input_tokens,
        output_tokens=tokens.output_tokens,
        failure=trial.failure.summary if trial and trial.failure else None,
        prompt=asked[-1] if asked else None,
        reply=chats[-1].reply.text if chats else None,
    )


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = shorten(printable(value), _CELL_LENGTH)
    return f"'{text}" if text.lstrip().startswith(_STARTS_A_FORMULA) else text
