import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


@pytest.fixture
def demo(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "trialrun._plugin.entry")

    def run(*arguments, folder=tmp_path):
        command = [sys.executable, "-m", "trialrun", "demo", *arguments]
        return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", check=False)

    return run


def test_the_demo_ends_green_and_its_suggested_edit_shows_a_diff(demo, tmp_path):
    first = demo()
    assert first.returncode == 0
    assert " 0 live, " in first.stdout
    assert "XFAIL" in first.stdout
    assert re.search(r"^Since the baseline: 0 of \d+ tests changed$", first.stdout, re.MULTILINE)
    assert "test_another_process_is_recorded_too PASSED" in first.stdout
    assert "Confusion matrix of test_triage.py::test_routing" in first.stdout
    assert "1 MCP server was replayed and not run" in first.stdout
    assert "test_must_call" in Path(first.stdout.rpartition("browser: ")[2].strip()).read_text(encoding="utf-8")
    source = tmp_path / "trialrun-demo" / "support_desk.py"
    for old, new in re.findall(r'"([^"]+)" into "([^"]+)"', first.stdout):
        source.write_text(source.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    second = demo(*re.search(r" demo (\. -- .+)", first.stdout)[1].split(), folder=source.parent)
    assert second.returncode == 1
    assert "+ Answer in at most one sentence" in second.stdout
    assert "+ - Delivery takes 3 to 5 business days." in second.stdout


def test_the_demo_overwrites_nothing(demo, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    result = demo(".")
    assert (result.returncode, [path.name for path in tmp_path.iterdir()]) == (1, ["notes.txt"])
    assert "already holds something else" in result.stderr


def test_the_wheel_holds_the_recordings_and_the_typing_marker(tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", str(tmp_path)]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = set(wheel.namelist())
    stored = [path for path in ROOT.glob("src/**/cassettes/**/*") if path.is_file()]
    recordings = {path.relative_to(ROOT / "src").as_posix() for path in stored}
    assert recordings
    assert recordings | {"trialrun/_demo/chat_log.jsonl", "trialrun/py.typed"} <= names
    page = ("templates/page.html", "styles/base.css", "scripts/main.js")
    assert {f"trialrun/_report/html/{name}" for name in page} <= names
    assert not any("/runs/" in name for name in names)
