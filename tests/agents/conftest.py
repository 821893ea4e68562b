import psutil
import pytest

from trialrun._core import redaction


class Processes:
    """Those that a bare server started with `env`, its own included."""

    def __init__(self, file):
        self._file = file
        file.touch()
        self.env = {"PIDS": str(file)}

    @property
    def started(self):
        return [int(pid) for pid in self._file.read_text(encoding="utf-8").split()]

    @property
    def alive(self):
        return [pid for pid in self.started if _is_running(pid)]


def _is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def processes(tmp_path):
    return Processes(tmp_path / "pids")


@pytest.fixture(autouse=True)
def _no_remembered_secrets(monkeypatch):
    monkeypatch.setattr(redaction, "_credentials", frozenset())
