import gc
import importlib
import os
import pkgutil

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
# With every SDK imported, the collector would spend much of the run walking objects that never die.
gc.set_threshold(20_000)

# They start a pytest, a browser or a server's process.
_SLOW_FIXTURES = {"pytester", "browser", "processes"}
# The manual's examples, stored formats, and what differs between versions of the MCP SDK.
_ALWAYS_WHOLE = ("tests/manual/", "tests/package/", "tests/formats/", "tests/agents/test_real_servers.py")
_OUTSIDE_SETTINGS = ("OPENAI_", "ANTHROPIC_", "AZURE_", "GEMINI_", "GOOGLE_", "OLLAMA_", "AWS_", "LANGSMITH_")
_NO_TELEMETRY = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "NO_GCE_CHECK": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the slow tier")
    parser.addoption("--first-cases", action="store_true", help="of a slow test with parameters, run only the first")


def _may_be_sampled(item):
    return item.get_closest_marker("slow") and not item.nodeid.startswith(_ALWAYS_WHOLE)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if _SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker("slow")
    if config.option.quick:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
    if config.option.first_cases:
        first = {item.nodeid.partition("[")[0]: item for item in reversed(items)}
        later = {item for item in items if _may_be_sampled(item) and item is not first[item.nodeid.partition("[")[0]]}
        config.hook.pytest_deselected(items=[item for item in items if item in later])
        items[:] = [item for item in items if item not in later]
    # The longest by far. Started late, it would leave the other workers idle.
    items.sort(key=lambda item: item.path.name != "test_own_code.py")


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
    monkeypatch.setenv("COLUMNS", "200")
    return Project(pytester, provider)
