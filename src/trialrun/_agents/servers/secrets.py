"""Which of a server's settings to blank in stored files, should the server ever repeat them.

Not all of them: blanking a path, a time zone or a model's name would change the replies that mention it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise

from trialrun._core.redaction import note_secrets
from trialrun._runtime.credentials import note_credentials

_SECRET_NAME = re.compile(r"(?i)key|token|secret|passw|credential|auth(?!or(?!iz))|cookie|dsn|(?:\b|_)(?:pass|pat)$")
_PLAIN_NAME = re.compile(r"(?i)(?:model|deployment|version|host(?:name)?|path|dir|file|date|time|agent|type)$")
_TOKEN = re.compile(r"(?=.*[A-Za-z])(?=.*\d)\w[\w+/=.-]{15,}")


def note_settings(settings: Mapping[str, str]) -> None:
    note_secrets(_secrets_in(settings.items()))
    _note_addresses(settings.values())


def note_command(command: list[str]) -> None:
    """Options such as `--api-key=VALUE` and `--token VALUE`."""
    words = [part for word in command for part in (word.split("=", 1) if word.startswith("-") else [word])]
    note_secrets(_secrets_in((name, value) for name, value in pairwise(words) if _is_secret_option(name)))
    _note_addresses(words)


def _is_secret_option(word: str) -> bool:
    return word.startswith("-") and _SECRET_NAME.search(word) is not None


def _secrets_in(settings: Iterable[tuple[str, str]]) -> Iterator[str]:
    for name, value in settings:
        if not _PLAIN_NAME.search(name):
            # The last word leaves out a scheme such as "Bearer".
            yield from (word for word in value.split()[-1:] if _SECRET_NAME.search(name) or _TOKEN.fullmatch(word))


def _note_addresses(values: Iterable[str]) -> None:
    for address in (value for value in values if "://" in value):
        with suppress(ValueError):
            note_credentials(address, ())
