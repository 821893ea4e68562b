"""The output guards that come with trialrun."""

from __future__ import annotations

import json
import re
from typing import NoReturn

from trialrun._core.errors import GuardError, UsageError
from trialrun._core.numbers import check_number
from trialrun._core.text import plural, printable
from trialrun._prompts.guards import Guard
from trialrun._prompts.template import as_prompt_text, texts_in


def schema_strict() -> Guard:
    """An output guard: a text result must be valid JSON, with no code fence or other text around it.

    A result of any other type has already been validated against the return type.
    """

    def schema_strict(result: object) -> None:
        try:
            if isinstance(result, str):
                # Only the syntax matters, and Python refuses to convert a very long integer.
                json.loads(result, parse_int=str, parse_constant=_refuse_constant)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"it is not valid JSON ({error})") from None

    return Guard(schema_strict, False)


def max_length(n: int) -> Guard:
    """An output guard: the result has at most `n` characters. One that is not text is measured as JSON."""
    check_number("max_length", n, whole=True, zero=True)

    def max_length(result: object) -> None:
        if (length := len(as_prompt_text(result))) > n:
            raise ValueError(f"it has {plural(length, 'character')}, and the limit is {n:,}")

    return Guard(max_length, False)


def forbid(*patterns: str | re.Pattern[str]) -> Guard:
    """An output guard: none of these regular expressions matches in the result, or in any field of it.

    A string is also forbidden as it is written, so `"$100"` works. Letter case counts unless it starts with `(?i)`.
    The error names the pattern and leaves out the result.
    """
    if not patterns:
        raise UsageError("forbid() needs at least one pattern, or it would refuse nothing.")
    compiled = [(pattern, _compile(pattern)) for pattern in patterns]

    def forbid(result: object) -> None:
        for text in texts_in(result):
            for given, pattern in compiled:
                if pattern.search(text) or (isinstance(given, str) and given in text):
                    # Other refusals quote the output. This one may hold a secret, and errors get logged.
                    raise GuardError(printable(f"The guard forbid refused an output that matches /{pattern.pattern}/."))

    return Guard(forbid, False, _keeps_secrets=True)


def _compile(pattern: object) -> re.Pattern[str]:
    if not isinstance(pattern, str | re.Pattern) or not isinstance(getattr(pattern, "pattern", pattern), str):
        hint = " Write forbid(*patterns)." if isinstance(pattern, list | tuple | set) else ""
        raise UsageError(f"forbid() takes strings and compiled patterns, but got {pattern!r}.{hint}")
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise UsageError(
            f"forbid() got {pattern!r}, which is not a regular expression: {error}. For those very characters, use "
            "re.escape()."
        ) from None
    if not compiled.pattern:
        raise UsageError("forbid() got an empty pattern, which matches everything.")
    return compiled


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"JSON has no {name}")
