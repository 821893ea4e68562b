"""demo-1 is a folder that the first release's `trialrun demo` wrote. If this fails, fix the code, never the sample."""

import shutil
from pathlib import Path

import pytest

from trialrun._cli.demo import run_demo

pytestmark = pytest.mark.slow
SAMPLE = Path(__file__).parent / "demo-1"
LEFTOVERS = {"__pycache__", ".pytest_cache", "runs"}


def kept_files(folder):
    files = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    return {path: (folder / path).read_bytes() for path in files if not LEFTOVERS & set(path.parts)}


# Plain `pytest` runs in auto mode, which may rewrite a recording, so replay alone would prove too little.
@pytest.mark.parametrize("arguments", [[], ["--llm-mode=auto"]], ids=["replay", "auto"])
def test_it_passes_with_no_live_call_and_no_file_changed(arguments, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "trialrun._plugin.entry")
    # A miss must fail at once, and not fetch the model.
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    monkeypatch.setenv("TRIALRUN_CACHE_DIR", str(tmp_path / "cache"))
    folder = shutil.copytree(SAMPLE, tmp_path / "demo")
    status = run_demo(folder, arguments)
    printed = capfd.readouterr().out
    assert status == 0, printed
    assert " 33 passed, 3 xfailed in " in printed
    assert "91 model calls: 0 live, 89 replayed, 2 mocked" in printed
    assert "Since the baseline: 0 of 31 tests changed" in printed
    assert kept_files(folder) == kept_files(SAMPLE)
