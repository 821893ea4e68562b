import pytest


@pytest.fixture(autouse=True)
def _few_plugins(monkeypatch):
    """These tests start many runs and workers, and the other installed plugins would double the time of each."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "xdist.plugin,trialrun._plugin.entry")
