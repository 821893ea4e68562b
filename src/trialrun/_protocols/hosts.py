"""Telling a provider's address from any other, for requests that no codec recognises."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal
from urllib.parse import urlsplit

# "free" stores or fetches data. "call" may run a model.
Purpose = Literal["free", "call"]

LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_HOSTS = (
    r"(?:[\w-]+\.)?api\.openai\.com|.+\.(?:openai\.azure|services\.ai\.azure)\.com|generativelanguage\.googleapis\.com"
    r"|(?:(?:[\w-]+-)?aiplatform(?:\.mtls|\.\w+\.rep)?|claude)\.googleapis\.com"
    r"|(?:bedrock-(?:runtime|mantle|agent-runtime)|aws-external-anthropic)[\w.-]*\.(?:amazonaws\.(?:com|eu)|api\.aws)"
    r"|api\.(?:anthropic|groq|deepseek|cohere|voyageai|deepinfra)\.com|api\.together\.xyz|openrouter\.ai"
    r"|api\.(?:mistral|x|together|fireworks|cerebras|cohere|perplexity|moonshot|sambanova)\.ai"
    r"|router\.huggingface\.co|ai-gateway\.vercel\.sh"
)
# Each with what its SDK puts after the base URL. A gateway may serve other things beside that.
_BASE_URLS = {
    "OPENAI_BASE_URL": "/",
    "OPENAI_API_BASE": "/",
    "ANTHROPIC_BASE_URL": "/(?:v1|messages)",
    "ANTHROPIC_API_BASE": "/(?:v1|messages)",
    "AZURE_OPENAI_ENDPOINT": "/openai/",
    "AZURE_API_BASE": "/openai/",
    "GOOGLE_GEMINI_BASE_URL": "/(?:upload/)?v1",
    "OLLAMA_HOST": "/(?:api|v1)/",
    "OLLAMA_API_BASE": "/(?:api|v1)/",
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "/(?:model|guardrail|async-invoke)",
}
# These SDKs talk to nothing but a provider, also at a base URL that was given in code.
_SDKS = r"(?:Async)?(?:Azure)?(?:OpenAI|Anthropic\w*|Groq|Cerebras|Agents)/Python|google-genai-sdk/|ollama-python/"
# Telemetry and Ollama's questions about itself, which libraries send unasked, and a gateway's health and MCP tools.
_LEFT_ALONE = (
    r"/(?:traces/ingest|v1/(?:traces|metrics|logs)|health)$|/api/(?:show|tags|ps|version)$|/(?:mcp|sse)(?:/|$)"
    # OAuth's token endpoint. Both ways it carries credentials, and a replayed token would have expired.
    r"|/token/?$"
)
_RUNS_NO_MODEL = (
    r"/(?:files|uploads|vector_stores|fileSearchStores|conversations|containers|skills|assistants)(?:[/:]|$)"
    r"|/moderations$"
    r"|/threads(?:/[^/]+/messages)?$|/api/(?:pull|push|create|copy|blobs/.+)$"
    r"|[/:](?:cancel|tokenize|detokenize|count_tokens|count-tokens|countTokens|input_tokens)$"
)


def purpose_of(method: str, url: str, user_agent: str = "") -> Purpose | None:
    """None for a request that goes to no provider. A POST counts as a call unless it is known to be free."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return None
    path = parts.path
    is_provider = (
        re.fullmatch(_HOSTS, host)
        or re.match(_SDKS, user_agent)
        or any(re.match(paths, path) for paths in _configured_paths(host, port))
    )
    if not is_provider or re.search(_LEFT_ALONE, path):
        return None
    return "call" if method == "POST" and not re.search(_RUNS_NO_MODEL, path) else "free"


def is_provider_host(host: str, port: int | None) -> bool:
    host = host.lower().removesuffix(".")
    return re.fullmatch(_HOSTS, host) is not None or any(_configured_paths(host, port))


def _configured_paths(host: str, port: int | None) -> Iterator[str]:
    """A pattern for each base URL in the environment that is at this address."""
    for variable, after in _BASE_URLS.items():
        if value := os.environ.get(variable, "").strip():
            with suppress(ValueError):
                base = urlsplit(value if "://" in value else f"//{value}")
                name, usual = base.hostname or "localhost", {"https": 443, "http": 80}.get(base.scheme, 11434)
                if port in (None, base.port or usual) and (name == host or (name in LOOPBACK and host in LOOPBACK)):
                    root = base.path.rstrip("/")
                    # Some people end a base URL with what the SDK would add.
                    yield re.escape(root if after == "/" else re.sub(r"(?:/openai)?(?:/v1\w*)?$", "", root)) + after
