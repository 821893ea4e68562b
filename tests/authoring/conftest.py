import subprocess
import sys

import pytest


@pytest.fixture
def empty(project):
    """A project with nothing in it, which is the working directory."""
    (project.path / "pytest.ini").unlink()
    return project


@pytest.fixture
def ruff():
    def check(*paths):
        rules = "--extend-select=B,C4,E,F,I,PT,RUF,SIM,UP,W"
        for arguments in (["check", rules], ["format", "--diff"]):
            command = [sys.executable, "-m", "ruff", *arguments, "--isolated", "--no-cache", *paths]
            done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
            assert done.returncode == 0, done.stdout + done.stderr

    return check
