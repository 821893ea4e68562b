"""The providers that a gateway stands in for, and where and with which key it sends their requests on."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from trialrun._core.errors import UsageError
from trialrun._runtime.credentials import is_placeholder

Settings = Mapping[str, str]


class Provider(NamedTuple):
    """Its API is at `<the gateway's url>/<name>`. Paths below that are the same wherever the parent sends them."""

    name: str
    # The variables that hold its base URL. The first is its SDK's.
    addresses: tuple[str, ...]
    usual_address: str | None
    # The variables that hold a key, in the order in which they count, each with the header that it goes in.
    keys: Mapping[str, str]
    # The version that starts its paths. Some clients expect it in the base URL, and others add it.
    version: str = ""
    # Paths that are known to be its own, also when they come straight after the gateway's url.
    own_paths: str = "(?!)"
    needs_a_key: bool = True

    def full_path(self, path: str) -> str:
        return path if re.match(r"(?:/upload)?/v\d|/api/", path) else self.version + path

    def base_url(self, settings: Settings) -> str | None:
        """The one that the user has set, if any."""
        variables = (*self.addresses, "AWS_ENDPOINT_URL") if self is BEDROCK else self.addresses
        variable = next((name for name in variables if _value(settings, name)), None)
        if variable is None:
            return None
        url = _value(settings, variable).rstrip("/")
        if "://" not in url and self is OLLAMA:
            host, slash, path = url.partition("/")
            host = host if re.search(r":\d+$", host) else f"{host}:11434"
            url = f"http://{'127.0.0.1' * host.startswith(':')}{host}{slash}{path}"
        if not re.fullmatch(r"https?://[^/?#\s]+[^?#\s]*", url):
            raise UsageError(f"{variable} must start with http:// or https://, and hold no query.")
        return url

    def url(self, base: str, path: str) -> str:
        if self is OPENAI:
            # A compatible server's base URL may end in anything, and takes the place of /v1.
            return base + path.removeprefix("/v1")
        if self is not BEDROCK:
            ending = re.search(r"(?:/openai)?(?:/v1\w*)?$" if self is AZURE else r"(?:/v1\w*)?$", urlsplit(base).path)
            base = base.removesuffix(ending[0] if ending else "")
        return base + path

    def key_headers(self, settings: Settings) -> dict[str, str]:
        for variable, header in self.keys.items():
            if key := _value(settings, variable):
                if not (key.isascii() and key.isprintable()):
                    raise UsageError(f"{variable} holds a line break or a character that is not ASCII.")
                return {header: f"Bearer {key}" if header == "authorization" else key}
        return {}

    def custom_headers(self, settings: Settings) -> dict[str, str]:
        """The SDKs of OpenAI and Anthropic add these. They may hold a key, so the child does not get them."""
        lines = (line.partition(":") for line in _value(settings, f"{self.name.upper()}_CUSTOM_HEADERS").splitlines())
        return {name.strip().lower(): value.strip() for name, colon, value in lines if colon}


def _value(settings: Settings, variable: str) -> str:
    value = settings.get(variable, "").strip()
    return "" if is_placeholder(value) else value


PROVIDERS = (
    Provider(
        "anthropic",
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"),
        "https://api.anthropic.com",
        {"ANTHROPIC_API_KEY": "x-api-key", "ANTHROPIC_AUTH_TOKEN": "authorization"},
        "/v1",
        r"(?:/v1)?/messages\b",
    ),
    Provider(
        "gemini",
        ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"),
        "https://generativelanguage.googleapis.com",
        dict.fromkeys(("GOOGLE_API_KEY", "GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"), "x-goog-api-key"),
        "/v1beta",
        r"(?:/v1\w*)?/models/[^/]+:\w+$",
    ),
    OPENAI := Provider(
        "openai",
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        "https://api.openai.com/v1",
        {"OPENAI_API_KEY": "authorization"},
        "/v1",
        r"/v1/|/(?:chat/completions|responses|embeddings)\b",
    ),
    AZURE := Provider(
        "azure",
        ("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"),
        None,
        {"AZURE_OPENAI_AD_TOKEN": "authorization", "AZURE_OPENAI_API_KEY": "api-key", "AZURE_API_KEY": "api-key"},
    ),
    OLLAMA := Provider(
        "ollama",
        ("OLLAMA_HOST", "OLLAMA_API_BASE"),
        "http://127.0.0.1:11434",
        {"OLLAMA_API_KEY": "authorization"},
        own_paths=r"/api/(?:chat|generate|embed|embeddings|tags|show)$",
        needs_a_key=False,
    ),
    BEDROCK := Provider(
        "bedrock",
        ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_BEDROCK_RUNTIME_ENDPOINT", "ANTHROPIC_BEDROCK_BASE_URL"),
        # This stands for any region's, where a price is looked up. A request goes to the child's region, signed again.
        "https://bedrock-runtime.us-east-1.amazonaws.com",
        {},
        own_paths="/model/",
    ),
)


def provider_of(path: str) -> tuple[Provider, str] | None:
    """For a path below the gateway's url: whose it is, and the provider's own path."""
    name, slash, rest = path[1:].partition("/")
    if named := next((each for each in PROVIDERS if each.name == name), None):
        return named, named.full_path(slash + rest)
    return next(((each, each.full_path(path)) for each in PROVIDERS if re.match(each.own_paths, path)), None)
