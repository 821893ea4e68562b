"""API keys: the variables that hold them, the placeholder for a missing one, and finding them in a request."""

from __future__ import annotations

import os
from collections.abc import Iterable
from urllib.parse import parse_qsl, urlsplit

from trialrun._core.redaction import is_query_credential, note_secrets

PLACEHOLDER_KEY = "trialrun-stand-in-not-a-real-key"
# The body of the 401 that a request gets in place of being sent with it.
PLACEHOLDER_REFUSAL = {
    "error": {
        "message": "trialrun did not send this request, because its API key is the placeholder that replay mode and "
        "mock_llm put in place of a missing one. Mark the test `llm` or use `with cassette(name):` to have it "
        "replayed, add its address to llm_record_urls if it is no model call, or set a real key."
    }
}
KEY_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "AZURE_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "CEREBRAS_API_KEY",
    "CO_API_KEY",
    "COHERE_API_KEY",
    "DEEPSEEK_API_KEY",
    "FIREWORKS_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "OPENAI_API_KEY",
    "OPENROUTER_API_KEY",
    "TOGETHER_API_KEY",
    "XAI_API_KEY",
)


def real_value(variable: str) -> str | None:
    value = os.environ.get(variable, "").strip()
    return value if value and value != PLACEHOLDER_KEY else None


def note_credentials(url: str, headers: Iterable[tuple[str, str]]) -> None:
    """Remember the keys in a request or response, in case a reply or an error repeats them."""
    values = [real_value(name) or "" for name in KEY_VARIABLES]
    values += [value for name, value in parse_qsl(urlsplit(url).query) if is_query_credential(name)]
    values.append(urlsplit(url).password or "")
    for name, value in headers:
        if name.lower() in ("cookie", "set-cookie"):
            pairs = value.split(";")[: 1 if name.lower() == "set-cookie" else None]
            values += [cookie for pair in pairs if len(cookie := pair.partition("=")[2].strip()) >= 12]
        elif is_query_credential(name) or name.lower().endswith(("-key", "-token")):
            values += [] if "idempotency" in name.lower() else value.split()[-1:]
    note_secrets(value for value in values if value != PLACEHOLDER_KEY)


def carries_placeholder(url: str, headers: Iterable[tuple[str, str]]) -> bool:
    return PLACEHOLDER_KEY in url.partition("?")[2] or any(PLACEHOLDER_KEY in value for _, value in headers)
