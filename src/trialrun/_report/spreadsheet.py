"""`--llm-csv`: a row for each test."""

from __future__ import annotations

import csv
import io

from trialrun._core.jsonish import JsonObject
from trialrun._core.text import printable, shorten
from trialrun._results.baselines import own_calls
from trialrun._results.record import tokens_of, variant_name

_COPIED = ("outcome", "xfailed", "trials_passed", "trials_failed", "trials_errored", "score", "cost_usd", "seconds")
_COLUMNS = (
    "id",
    "function",
    "case",
    "variant",
    *_COPIED,
    "input_tokens",
    "output_tokens",
    "failure",
    "prompt",
    "reply",
)
# Spreadsheets in East Asian locales take the full-width forms as well.
_STARTS_A_FORMULA = (*"=+-@", *"\uff1d\uff0b\uff0d\uff20")
# Excel holds 32,767 UTF-16 units in a cell, and a character can take two.
_CELL_LENGTH = 16_000


def render_csv(record: JsonObject) -> str:
    # Without a byte-order mark, Excel reads UTF-8 as the local code page.
    text = io.StringIO("\ufeff", newline="")
    text.seek(1)
    writer = csv.DictWriter(text, _COLUMNS)
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in _row(test).items()} for test in record["tests"])
    return text.getvalue()


def _row(test: JsonObject) -> JsonObject:
    """The prompt and reply are those of the first trial that went wrong, or else of the first."""
    trials: list[JsonObject] = test["trials"] or [{"calls": [], "failure": None}]
    trial = min(trials, key=lambda trial: trial["failure"] is None)
    chats = [call for call in own_calls(trial) if call["kind"] == "chat"]
    asked = [message["text"] for call in chats for message in call["messages"] if message["role"] == "user"]
    return {
        **{name: test[name] for name in ("id", "function", "case", *_COPIED)},
        **tokens_of(test["trials"]),
        "variant": variant_name(test["variant"]),
        "failure": trial["failure"] and trial["failure"]["summary"],
        "prompt": asked[-1] if asked else None,
        "reply": chats[-1]["reply"]["text"] if chats else None,
    }


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = shorten(printable(value), _CELL_LENGTH)
    return f"'{text}" if text.lstrip().startswith(_STARTS_A_FORMULA) else text
