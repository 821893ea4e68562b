"""What is known of each provider's API key: its variables, and the other ways to sign in."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from trialrun._runtime.credentials import real_value


class ProviderKey(NamedTuple):
    """`hosts` and `models` are patterns for the provider's own. `others` are variables that sign in without a key."""

    variables: tuple[str, ...]
    hosts: str
    models: str
    others: tuple[str, ...] = ()
    base_url: str = ""
    # Its value goes in an Authorization header, in place of the key.
    token: str = ""

    def key(self, first: str) -> str | None:
        return next(filter(None, map(real_value, (first, *self.variables))), None) or read_by_settings.get(first)

    def is_signed_in(self) -> bool:
        values = filter(None, map(real_value, (*self.variables, *self.others, self.token)))
        return any(value.lower() not in ("0", "false") for value in values)

    def has_a_profile(self) -> bool:
        """Anthropic's SDK uses a profile on disk only when it finds no key."""
        if "ANTHROPIC_PROFILE" not in self.others:
            return False
        usual = Path(os.environ.get("APPDATA", ""), "Anthropic") if os.name == "nt" else Path("~/.config/anthropic")
        # `Path.expanduser` raises where there is no home folder.
        return Path(os.path.expanduser(real_value("ANTHROPIC_CONFIG_DIR") or usual), "configs").is_dir()  # noqa: PTH111


_OPENAI_MODELS = r"(?:ft:)?(?:gpt-(?!oss)|chatgpt|o\d|text-embedding-(?:3|ada))"
_NONE_OF_ITS_OWN = "(?!)"
PROVIDER_KEYS = (
    ProviderKey(("OPENAI_API_KEY",), r"(?:\w+\.)?api\.openai\.com", _OPENAI_MODELS, base_url="OPENAI_BASE_URL"),
    ProviderKey(
        ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY"),
        r".+\.azure\.com",
        _NONE_OF_ITS_OWN,
        ("AZURE_AD_TOKEN",),
        token="AZURE_OPENAI_AD_TOKEN",
    ),
    ProviderKey(
        ("ANTHROPIC_API_KEY",),
        r"api\.anthropic\.com",
        "claude",
        ("ANTHROPIC_PROFILE", "ANTHROPIC_IDENTITY_TOKEN", "ANTHROPIC_IDENTITY_TOKEN_FILE"),
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_AUTH_TOKEN",
    ),
    ProviderKey(
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        r".+\.googleapis\.com",
        "(?:models/)?gemini",
        ("GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE"),
        "GOOGLE_GEMINI_BASE_URL",
    ),
    ProviderKey(("CEREBRAS_API_KEY",), r"api\.cerebras\.ai", _NONE_OF_ITS_OWN),
    ProviderKey(("CO_API_KEY", "COHERE_API_KEY"), r"api\.cohere\.(?:ai|com)", "command-"),
    ProviderKey(("DEEPSEEK_API_KEY",), r"api\.deepseek\.com", r"deepseek-(?:chat|reasoner|v\d)"),
    ProviderKey(("FIREWORKS_API_KEY",), r"api\.fireworks\.ai", "accounts/fireworks/", ("FIREWORKS_AI_API_KEY",)),
    ProviderKey(("GROQ_API_KEY",), r"api\.groq\.com", r"llama-.*-(?:instant|versatile)|groq/"),
    ProviderKey(("MISTRAL_API_KEY",), r"api\.mistral\.ai", r"\w+stral-"),
    ProviderKey(("OPENROUTER_API_KEY",), r"openrouter\.ai", "(?:openai|anthropic|google|x-ai)/", ("OR_API_KEY",)),
    ProviderKey(
        ("TOGETHER_API_KEY",),
        r"api\.together\.(?:ai|xyz)",
        r".+/.+-Turbo",
        ("TOGETHERAI_API_KEY", "TOGETHER_AI_API_KEY"),
    ),
    ProviderKey(("XAI_API_KEY",), r"api\.x\.ai", "grok"),
)
BY_VARIABLE = {name: provider for provider in PROVIDER_KEYS for name in provider.variables}
# By variable, the keys that the program has read from a file without putting them in the environment.
read_by_settings: dict[str, str] = {}
# The variable that each request lacked, of those that were refused during the running test.
refused: list[str] = []


def provider_at(host: str) -> ProviderKey | None:
    return next((provider for provider in PROVIDER_KEYS if re.fullmatch(provider.hosts, host)), None)
