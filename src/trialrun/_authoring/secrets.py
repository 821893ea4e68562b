"""The variables that a live run needs, which the nightly workflow takes from the repository's secrets."""

from __future__ import annotations

import io
from pathlib import Path
from typing import NamedTuple

from dotenv.parser import parse_stream

from trialrun._intercept.gateway.providers import PROVIDERS
from trialrun._models.providers import BASE_URL_VARIABLES, parse_spec
from trialrun._runtime.credentials import real_value

# Of the several ways to sign in to each provider, the simplest on a runner.
_USUAL_KEYS = {
    "openai": ["OPENAI_API_KEY"],
    "anthropic": ["ANTHROPIC_API_KEY"],
    "gemini": ["GEMINI_API_KEY"],
    "azure": ["AZURE_OPENAI_API_KEY"],
    "bedrock": ["AWS_BEARER_TOKEN_BEDROCK", "AWS_REGION"],
    "vertex": ["GOOGLE_API_KEY"],
}
# A runner cannot reach these without being told where they are.
_NO_USUAL_ADDRESS = ("azure", "ollama")


class Secrets(NamedTuple):
    """Variables' names, never their values."""

    keys: list[str]
    addresses: list[str]


def secrets_for(specs: list[str]) -> Secrets:
    """The variables that are in use here. Where one holds an address, the key is for a gateway at that address."""
    in_file = _set_in_dotenv()

    def in_use(*names: str) -> list[str]:
        return [name for name in names if real_value(name) or name in in_file]

    keys: list[str] = []
    addresses: list[str] = []
    for name in (parse_spec(spec)[0].name.removesuffix("-responses") for spec in specs if not spec.startswith("nli:")):
        # The gateway also knows the names that frameworks read, such as OPENAI_API_BASE.
        known = [provider for provider in PROVIDERS if provider.name == name]
        usual, ours = _USUAL_KEYS.get(name, []), BASE_URL_VARIABLES.get(name, ())
        keys += in_use(*(key for provider in known for key in provider.keys)) or usual
        found = in_use(*ours, *(address for provider in known for address in provider.addresses))
        addresses += found or (ours[:1] if name in _NO_USUAL_ADDRESS else [])
    return Secrets(list(dict.fromkeys(keys)), list(dict.fromkeys(addresses)))


def _set_in_dotenv() -> set[str | None]:
    """An application often loads this file itself, and a runner will not have it."""
    try:
        text = Path(".env").read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return set()
    return {binding.key for binding in parse_stream(io.StringIO(text)) if binding.value}
