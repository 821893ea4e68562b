"""Follow a page of the manual as its reader would: write its files, make its edits and run its commands, in order.

docs/contributing.md lists the kinds of block.
"""

import fnmatch
import glob
import os
import re
import runpy
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.project import OTHER_PLUGINS
from trialrun import registry

ROOT = Path(__file__).parents[2]
SCENES = ROOT / "tests/manual/scenes"
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
BLOCK = re.compile(r"^(?:<!-- ([a-z ]+): (.+) -->\n)?(`{3,})(\w*)\n((?s:.*?))^\3$", re.MULTILINE)
_PLAIN_PYTEST = re.compile(r"((?:[A-Z_]+=\S+ )*)pytest((?: [^|&;<>$]*)?)")
_VARYING = [
    (r"\b\d[\d,]*(\.\d+)? ?m?s\b( \(\d+:\d\d:\d\d\))?", "TIME"),
    (r"127\.0\.0\.1:\d+", "LOOPBACK"),
    (r"([=_!-])\1{2,}", r"\1\1\1"),
]


@dataclass(frozen=True)
class Block:
    directive: str
    argument: str
    language: str
    text: str

    @property
    def file_name(self):
        if self.directive == "file":
            return self.argument
        named = re.match(r"(?:#|//) (\S+\.(?:py|m?js))\n", self.text)
        return named[1] if named and not self.directive else None

    @property
    def commands(self):
        """Each command, with the output that the page shows for it."""
        if self.directive not in ("", "exits"):
            return []
        if self.language == "sh":
            return [(line, "") for line in self.text.replace("\\\n", "").splitlines() if line]
        if self.language == "console":
            return [tuple(part.split("\n", 1)) for part in re.split(r"^\$ ", self.text, flags=re.MULTILINE)[1:]]
        return []

    @property
    def is_followed(self):
        return bool(self.file_name or self.commands or self.directive in ("edit", "written"))


def blocks_of(page):
    return [Block(directive, argument, *rest) for directive, argument, _, *rest in BLOCK.findall(PAGES[page])]


def scene_of(page):
    """What a page needs besides its own text, from the file of the same name under tests/manual/scenes."""
    path = SCENES / Path(page.removeprefix("docs/").replace("-", "_")).with_suffix(".py")
    return runpy.run_path(str(path)) if path.exists() else {}


def shows(shown, actual):
    """Whether `shown` is `actual`, but for times, ports, spacing, and what it leaves out with three dots."""
    for pattern, steady in _VARYING:
        shown, actual = re.sub(pattern, steady, shown), re.sub(pattern, steady, actual)
    parts = [" ".join(part.split()) for part in re.split(r"\.\.\.(?!\.)", shown)]
    pattern = "*".join(glob.escape(part) for part in parts)
    return fnmatch.fnmatchcase(" ".join(actual.split()), pattern)


class Reader:
    def __init__(self, page, project, monkeypatch):
        self.page, self.project, self.monkeypatch = page, project, monkeypatch
        self.scene = scene_of(page)
        self.not_run = {}

    def follow(self):
        self._set_up()
        for block in blocks_of(self.page):
            self._do(block)
        if self.not_run:
            self._record_and_replay()

    def _set_up(self):
        replies = [*self.scene.get("REPLIES", {}).items(), ("<criterion>", {"reason": "It does.", "verdict": "PASS"})]
        self.project.provider.default = lambda seen: next(
            (reply for key, reply in replies if key in seen.last_text), "Hello."
        )
        self.project.ini(llm_model=None)
        self.monkeypatch.setenv("COLUMNS", "100")
        self.monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        self.monkeypatch.setenv("TRIALRUN_CACHE_DIR", str(self.project.path.with_name(f"{self.project.path.name}-c")))
        # A file that is edited within a second, to the same length, would be run from its stale bytecode.
        self.monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
        self.monkeypatch.setattr(sys, "dont_write_bytecode", True)
        # What a user would not have installed. These would also slow each start, and print their own lines.
        unwanted = (name for name in OTHER_PLUGINS if name not in self.scene.get("PLUGINS", ()))
        self.monkeypatch.setenv("PYTEST_ADDOPTS", " ".join(f"-pno:{name}" for name in unwanted))
        self.monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        for role in ("AUTHOR", "COMMITTER"):
            self.monkeypatch.setenv(f"GIT_{role}_NAME", "test")
            self.monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.com")
        if prepare := self.scene.get("prepare"):
            prepare(self.project, self.monkeypatch)

    def _do(self, block):
        if name := block.file_name:
            self.project.write(name, block.text)
            if re.fullmatch(r"test_.*\.py", Path(name).name):
                self.not_run[name] = None
        elif block.directive == "edit":
            lines = block.text.splitlines()
            old, new = ("\n".join(line[1:] for line in lines if line[:1] != other) for other in "+-")
            self.project.edit(old, new, block.argument)
        elif block.directive == "written":
            self._compare(block.argument, block.text, (self.project.path / block.argument).read_text(encoding="utf-8"))
        commands = block.commands
        for number, (command, shown) in enumerate(commands, 1):
            wanted = int(block.argument) if block.directive == "exits" and number == len(commands) else 0
            status, output = self._run(self.scene.get("INSTEAD", {}).get(command, command))
            assert status == wanted, f"`{command}` exited {status}:\n{output}"
            if shown.strip():
                self._compare(command, shown, output)

    def _compare(self, subject, shown, actual):
        actual = actual.replace(str(self.project.path), "~/project")
        if not shows(shown, actual):
            pytest.fail(f"{self.page} shows for `{subject}`:\n{shown}\nBut it is:\n{actual}", pytrace=False)

    def _run(self, command):
        plain = _PLAIN_PYTEST.fullmatch(command)
        if plain:
            arguments = shlex.split(plain[2], comments=True)
            named = {argument.partition("::")[0] for argument in arguments if ".py" in argument}
            self.not_run = {name: None for name in self.not_run if named and name not in named}
        if plain and not self.scene.get("FRESH_PROCESS"):
            return self._pytest_in_this_process(dict(pair.split("=", 1) for pair in plain[1].split()), arguments)
        if os.name == "nt":
            pytest.skip("The manual's commands are written for a POSIX shell")
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", command],
            cwd=self.project.path,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=300,
            check=False,
        )
        return done.returncode, done.stdout

    def _pytest_in_this_process(self, variables, arguments):
        """A new process would spend a second or two on importing an SDK."""
        with self.monkeypatch.context() as patch:
            patch.setattr(registry, "_prompts", {})
            for name, value in variables.items():
                patch.setenv(name, value)
            result = self.project.pytester.runpytest_inprocess(*arguments)
        return result.ret, "\n".join([*result.outlines, *result.errlines])

    def _record_and_replay(self):
        """The test files that no command of the page ran must pass, and then pass again with no live call."""
        command = shlex.join(["pytest", "-Werror::trialrun.TrialrunWarning", *self.not_run])
        for mode in ("auto", "replay"):
            before = len(self.project.provider.seen)
            status, output = self._run(f"{command} --llm-mode={mode}")
            assert status == 0, output
        assert len(self.project.provider.seen) == before
