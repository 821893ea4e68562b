"""The environments and projects that speed.py measures, and how one run of pytest in them is checked and timed."""

import os
import re
import shutil
import subprocess
import sys
import time
import venv
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from loopback_provider import Provider

PEER = "promptgold==0.3.0"
# What an empty test's time depends on. Both packages depend on anyio, which has a pytest plugin of its own.
_SAME_VERSIONS = ("pytest", "pluggy", "anyio")
# pstats would lose calls: it keeps one of the functions that share a file, line and name, as dataclasses' methods do.
_COUNT_CALLS = """
import cProfile, sys
with cProfile.Profile() as profile:
    import pytest
    status = pytest.main()
print(sum(entry.callcount for entry in profile.getstats()), "function calls")
sys.exit(status)
"""


class Cost(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float


def install(root: Path, source: Path) -> None:
    """Each as a user would install it, with no other plugin to pad either side of a ratio."""
    ours, peers = root / "trialrun", root / "promptgold"
    if (ours / "bin/pytest").exists():
        _pip(ours, "install", "--quiet", "--force-reinstall", "--no-deps", source)
        # By name, this leaves trialrun as it is, and fetches only a dependency that this source has added.
        _pip(ours, "install", "--quiet", "trialrun")
    else:
        venv.create(ours, with_pip=True)
        _pip(ours, "install", "--quiet", source)
    wanted = [PEER, *(pin for pin in _installed(ours) if pin.partition("==")[0] in _SAME_VERSIONS)]
    if not (peers / "bin/pip").exists():
        venv.create(peers, with_pip=True)
    if not set(wanted) <= set(_installed(peers)):
        _pip(peers, "install", "--quiet", *wanted)
    print(f"trialrun from {source}, beside {', '.join(wanted)}")


def _installed(environment: Path) -> list[str]:
    return _pip(environment, "list", "--format=freeze").split()


def _pip(environment: Path, *arguments: str | Path) -> str:
    # Isolated, so that pip does not take what is on PYTHONPATH as installed.
    command = [environment / "bin/python", "-I", "-m", "pip", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"pip {arguments[0]} failed in {environment}:\n{done.stdout}{done.stderr}")
    return done.stdout


@dataclass(frozen=True)
class Suite:
    """A project of `cases` tests, and how pytest is started in it."""

    environment: Path
    folder: Path
    provider: Provider
    cases: int
    flags: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)

    def start(self, *, counting: bool = False) -> subprocess.Popen:
        programs = self.environment / "bin"
        command = [programs / "python", "-P", "-c", _COUNT_CALLS] if counting else [programs / "pytest"]
        # Nothing else is inherited: a proxy, a real key, CI or PYTHONPATH would change what is called or measured.
        variables = {name: os.environ[name] for name in ("PATH", "HOME", "LANG", "TMPDIR") if name in os.environ}
        variables |= {"OPENAI_BASE_URL": self.provider.url, "OPENAI_API_KEY": "none", **self.variables}
        with (self.folder / "output.txt").open("wb") as output:
            return subprocess.Popen(
                [*command, "-q", *self.flags], cwd=self.folder, env=variables, stdout=output, stderr=output
            )

    def run(self, *, requests: int | None = 0, counting: bool = False) -> Cost:
        """Exits unless every test passes, in exactly that many requests. None allows any number."""
        before, started = len(self.provider.paid), time.perf_counter()
        process = self.start(counting=counting)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output, made = self.output(), len(self.provider.paid) - before
        if process.returncode or not re.search(rf"^{self.cases} passed\b.* in \d", output, re.MULTILINE):
            sys.exit(f"Not all of the {self.cases} tests in {self.folder} passed:\n{output[-3000:]}")
        if requests not in (None, made):
            sys.exit(f"The tests in {self.folder} made {made} requests, and should have made {requests}.")
        return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)

    def run_live(self) -> Cost:
        self.forget()
        return self.run(requests=self.cases)

    def count_calls(self) -> int:
        """Of the main thread, where a replay runs, from the import of pytest on."""
        self.run(counting=True)
        return int(re.findall(r"^(\d+) function calls$", self.output(), re.MULTILINE)[-1])

    def forget(self) -> None:
        for recordings in (".trialrun", ".promptgold"):
            shutil.rmtree(self.folder / recordings, ignore_errors=True)

    def output(self) -> str:
        return (self.folder / "output.txt").read_text(encoding="utf-8")
