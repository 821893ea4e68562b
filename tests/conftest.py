import gc
import importlib
import os
import pkgutil
import sys

import pytest
from hypothesis import HealthCheck, settings
from support.project import Project
from support.provider import FakeProvider

import trialrun
from trialrun._pipeline import breaker
from trialrun._runtime.context import configured

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

_OUTSIDE_SETTINGS = ("OPENAI_", "ANTHROPIC_", "AZURE_", "GEMINI_", "GOOGLE_", "OLLAMA_", "AWS_", "LANGSMITH_")
_NO_TELEMETRY = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


@pytest.fixture(autouse=True)
def _clean_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith(_OUTSIDE_SETTINGS) or name in (
            "CI",
            "TRIALRUN_MODEL",
            "TRIALRUN_JUDGE_MODEL",
            "TRIALRUN_PRICES",
        ):
            monkeypatch.delenv(name)
    for name, value in _NO_TELEMETRY.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(breaker, "_tripped", {})
    # The settings of the run that is testing trialrun are not under test.
    with configured():
        yield


@pytest.fixture
def provider(monkeypatch):
    """A fake provider, with every SDK pointed at it and given a key."""
    fake = FakeProvider()
    for name, suffix in [
        ("OPENAI_BASE_URL", "/v1"),
        ("ANTHROPIC_BASE_URL", ""),
        ("GOOGLE_GEMINI_BASE_URL", ""),
        ("OLLAMA_HOST", ""),
        ("AZURE_OPENAI_ENDPOINT", ""),
    ]:
        monkeypatch.setenv(name, fake.url + suffix)
    for name in ("OPENAI", "ANTHROPIC", "GOOGLE", "AZURE_OPENAI"):
        monkeypatch.setenv(f"{name}_API_KEY", f"sk-{name.lower()}-secret-0123456789")
    yield fake
    fake.close()


@pytest.fixture
def forget_keys(monkeypatch):
    def forget():
        for name in [name for name in os.environ if name.endswith("_API_KEY")]:
            monkeypatch.delenv(name)

    return forget


@pytest.fixture(scope="session")
def _preloaded():
    """pytester forgets what a run in this process imported. A second copy of a module would have its own state."""
    ours = [module.name for module in pkgutil.walk_packages(trialrun.__path__, "trialrun.")]
    theirs = [
        "httpx",
        "httpx2",
        "httpcore",
        "httpcore2",
        "openai.resources",
        "anthropic.resources",
        "genai_prices.data",
        "filelock",
        "anyio._backends._asyncio",
    ]
    for name in ours + theirs:
        if "__main__" not in name and ".local." not in name:
            importlib.import_module(name)
    # pytest 8.4.0 walks the whole heap five times after each run in this process.
    gc.freeze()


@pytest.fixture
def project(_preloaded, pytester, provider, monkeypatch):
    # A test file that is edited within a second, to the same length, would be run from its stale bytecode.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("COLUMNS", "200")
    return Project(pytester, provider)
