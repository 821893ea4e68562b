"""Stand-in API keys. SDKs refuse to start without a key, even when every reply is replayed or mocked."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from trialrun._intercept.import_hook import when_imported
from trialrun._intercept.install import install_key_guard
from trialrun._runtime.lanes import current_lane

PLACEHOLDER_KEY = "trialrun-stand-in-not-a-real-key"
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


_lock = threading.Lock()
# For each open block, the variables that it must put back, with what they held.
_blocks: dict[int, dict[str, str | None]] = {}


def real_value(variable: str) -> str | None:
    value = os.environ.get(variable, "").strip()
    return value if value and value != PLACEHOLDER_KEY else None


@contextmanager
def placeholder_keys() -> Iterator[None]:
    """Fill each key variable that is unset or empty."""
    install_key_guard()
    _yield_to_defaults()
    missing: dict[str, str | None] = {}
    with _lock:
        missing |= {name: os.environ.get(name) for name in KEY_VARIABLES if not os.environ.get(name)}
        os.environ.update(dict.fromkeys(missing, PLACEHOLDER_KEY))
        _blocks[id(missing)] = missing
    try:
        yield
    finally:
        with _lock:
            del _blocks[id(missing)]
            # A block that began later, in an overlapping trial, found these filled and relies on them.
            heirs = [other for other in _blocks.values() if current_lane() is not None]
            for name, before in missing.items():
                if heirs:
                    heirs[0][name] = before
                elif os.environ.get(name) == PLACEHOLDER_KEY:
                    del os.environ[name]
                    os.environ.update({} if before is None else {name: before})


@contextmanager
def without_placeholder_keys() -> Iterator[None]:
    """The environment as it would be without trialrun."""
    hidden = [name for name in KEY_VARIABLES if os.environ.get(name) == PLACEHOLDER_KEY]
    for name in hidden:
        del os.environ[name]
    try:
        yield
    finally:
        os.environ.update({name: PLACEHOLDER_KEY for name in hidden if not os.environ.get(name)})


@functools.cache
def _yield_to_defaults() -> None:
    """`os.environ.setdefault` and `load_dotenv` fill only what is unset. A stand-in must not keep them out."""
    setdefault = os.environ.setdefault

    def setdefault_over_placeholder(key: str, value: str) -> str:
        if os.environ.get(key) == PLACEHOLDER_KEY:
            del os.environ[key]
        return setdefault(key, value)

    os.environ.setdefault = setdefault_over_placeholder  # type: ignore[method-assign]
    when_imported("dotenv.main", _patch_dotenv)


def _patch_dotenv(module: Any) -> None:
    if load := getattr(getattr(module, "DotEnv", None), "set_as_environment_variables", None):
        module.DotEnv.set_as_environment_variables = without_placeholder_keys()(load)
