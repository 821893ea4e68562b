"""A scratch project that the tests write, run pytest in, and read back."""

import json
import shutil
import textwrap
import xml.etree.ElementTree as ET

OTHER_PLUGINS = (
    "asyncio",
    "langsmith_plugin",
    "hypothesispytest",
    "respx",
    "pytest_cov",
    "timeout",
    "platformdirs",
    "huggingface_hub",
)
PRELUDE = "import os, pytest\nfrom trialrun import *\n"


class Project:
    def __init__(self, pytester, provider):
        self.pytester = pytester
        self.path = pytester.path
        self.provider = provider
        self.requests = 0
        self.ini()

    def ini(self, **settings):
        settings = {"llm_model": "openai:gpt-5-mini"} | settings
        lines = [f"{key} = {textwrap.indent(value, '  ').strip()}" for key, value in settings.items() if value]
        self.write("pytest.ini", "\n".join(["[pytest]", *lines]))

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        self._forget_bytecode()
        return path

    def tests(self, source, name="test_it.py"):
        return self.write(name, PRELUDE + textwrap.dedent(source))

    def edit(self, old, new, name="test_it.py"):
        text = (self.path / name).read_text(encoding="utf-8")
        assert old in text
        (self.path / name).write_text(text.replace(old, new), encoding="utf-8")
        self._forget_bytecode()

    def run(self, *arguments, fresh_process=False, plugins=()):
        """Run pytest. `requests` is then how many requests the provider got from this run."""
        unwanted = [f"-pno:{name}" for name in OTHER_PLUGINS if name not in plugins]
        self._forget_bytecode()
        before = len(self.provider.seen)
        arguments = (*unwanted, "--tb=short", *arguments)
        if fresh_process or "-n" in arguments:
            result = self.pytester.runpytest_subprocess(*arguments, timeout=300)
        else:
            result = self.pytester.runpytest_inprocess(*arguments)
        self.requests = len(self.provider.seen) - before
        result.text = f"{result.stdout}\n{result.stderr}"
        return result

    def _forget_bytecode(self):
        """A file that is edited within a second, to the same length, would be run from its stale bytecode."""
        for folder in list(self.path.rglob("__pycache__")):
            shutil.rmtree(folder)

    def replay(self, *arguments, **options):
        result = self.run("--llm-mode=replay", *arguments, **options)
        assert self.requests == 0
        return result

    @property
    def record(self):
        return json.loads((self.path / ".trialrun/runs/last.json").read_text(encoding="utf-8"))

    @property
    def cassettes(self):
        return sorted(self.path.glob("**/.trialrun/cassettes/**/*.json"))

    @property
    def entries(self):
        return [entry for path in self.cassettes for entry in json.loads(path.read_text(encoding="utf-8"))["entries"]]

    def snapshot(self):
        return {path: path.read_bytes() for path in self.cassettes}

    def stored_text(self):
        files = [path for path in self.path.glob("**/.trialrun/**/*") if path.is_file()]
        assert files
        return "".join(path.name + path.read_text(encoding="utf-8") for path in files)

    def junit(self, name="junit.xml"):
        """Each test's name, with the tags of its failure, error or skip."""
        cases = ET.parse(self.path / name).iter("testcase")
        return {case.get("name"): [each.tag for each in case if each.tag != "properties"] for case in cases}
