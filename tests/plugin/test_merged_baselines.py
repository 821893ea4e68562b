"""Golden files after a real `git merge`."""

import json
import os
import shlex
import subprocess

import pytest

from trialrun import TrialrunWarning, UsageError
from trialrun._results.golden import is_conflicted, read_golden, readable_baselines, update_golden
from trialrun._runtime.context import configured

GOLDEN = ".trialrun/golden/test_it.json"


class Repository:
    def __init__(self, path):
        self.path, self.golden = path, path / GOLDEN
        self.git("init", "-b", "ours")

    def git(self, *words, check=True):
        who = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
        env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        subprocess.run(["git", *who, *words], cwd=self.path, env=env, check=check, capture_output=True)

    def merge(self, make, base, ours, theirs, style="merge"):
        """`make` writes the files of each commit."""
        for branch, state in ((["-b", "start"], base), (["-b", "theirs"], theirs), (["-B", "ours", "start"], ours)):
            self.git("checkout", *branch)
            make(state)
            self.git("add", "-A")
            self.git("commit", "--allow-empty", "-m", "Bless")
        self.git("-c", f"merge.conflictStyle={style}", "merge", "theirs", check=False)
        assert b"<<<<<<<" in self.golden.read_bytes()

    def store(self, replies):
        if replies:
            counts = {"passed": 1, "failed": 0, "scores": [1], "input_tokens": 1, "output_tokens": 1, "cost_usd": None}
            rest = {"figures": {}, "verdicts": {}, "tool_calls": [], **counts}
            tests = {name: rest | {"reply": [reply], "recordings": reply} for name, reply in sorted(replies.items())}
            self.golden.parent.mkdir(parents=True, exist_ok=True)
            self.golden.write_text(json.dumps({"format": 1, "tests": tests}, indent=2) + "\n")


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path)


def replies(baselines):
    return {
        name: [side and side["reply"][0] for side in each.versions] if is_conflicted(each) else each.reply[0]
        for name, each in baselines.items()
    }


@pytest.mark.parametrize("style", ["merge", "diff3"])
def test_each_test_is_merged_by_itself(repo, style):
    base = dict.fromkeys(["both", "ours", "theirs", "alike", "gone", "gone_or_changed"], "old")
    ours = {"both": "mine", "ours": "mine", "theirs": "old", "alike": "new", "z1": "mine"}
    theirs = base | {"both": "yours", "theirs": "yours", "alike": "new", "gone_or_changed": "yours", "z2": "yours"}
    repo.merge(repo.store, base, ours, theirs, style)
    merged = {"ours": "mine", "theirs": "yours", "alike": "new", "z1": "mine", "z2": "yours"}
    merged |= {"both": ["mine", "yours"], "gone_or_changed": ["yours", None]}
    with pytest.warns(TrialrunWarning, match="5 baselines came from one side.* Both sides changed both, gone_or_ch"):
        assert replies(read_golden(repo.golden)) == merged
    assert b"<<<<<<<" not in repo.golden.read_bytes()
    assert replies(read_golden(repo.golden)) == merged


@pytest.mark.parametrize("mode", ["replay", "live"])
def test_a_run_that_stores_nothing_merges_in_memory(repo, mode):
    repo.merge(repo.store, {}, {"a": "mine"}, {"b": "yours"})
    before = repo.golden.read_bytes()
    with configured(chosen_mode=mode), pytest.warns(TrialrunWarning, match="still has its markers"):
        assert replies(read_golden(repo.golden)) == {"a": "mine", "b": "yours"}
    assert replies(readable_baselines(repo.golden)) == {"a": "mine", "b": "yours"}
    assert repo.golden.read_bytes() == before


def test_markers_that_were_committed_are_read_without_the_index(repo):
    repo.merge(repo.store, {"a": "old", "b": "old"}, {"a": "mine", "b": "old"}, {"a": "yours", "b": "yours"})
    repo.git("commit", "-am", "Merge")
    assert replies(readable_baselines(repo.golden)) == {"a": ["mine", "yours"], "b": "yours"}


def test_a_conflict_outlives_a_rename_and_other_updates(repo):
    repo.merge(repo.store, {"a": "old", "b": "old"}, {"a": "mine", "b": "old"}, {"a": "yours", "b": "old"})
    with pytest.warns(TrialrunWarning, match="Both sides changed renamed"):
        update_golden(repo.golden, {"a": None, "renamed": readable_baselines(repo.golden)["a"]})
    update_golden(repo.golden, {"b": None})
    assert replies(read_golden(repo.golden)) == {"renamed": ["mine", "yours"]}


def test_a_side_in_a_newer_format_is_left_alone(repo):
    def make(reply):
        repo.store({"a": reply})
        if reply == "yours":
            repo.golden.write_text(repo.golden.read_text().replace('"format": 1', '"format": 2'))

    repo.merge(make, "old", "mine", "yours")
    before = repo.golden.read_bytes()
    with pytest.raises(UsageError, match="merge conflict"):
        read_golden(repo.golden)
    assert repo.golden.read_bytes() == before


@pytest.fixture
def merged(project, provider):
    """Each branch blesses its own replies. Only golden files are committed, and the same tests are on both."""
    repo = Repository(project.path)
    project.write(".gitignore", "/*\n!/.trialrun\n/.trialrun/*\n!/.trialrun/golden\n")

    def merge(base, ours, theirs, options=""):
        project.tests(f"""
            @pytest.mark.llm({options})
            @pytest.mark.parametrize("word", "abc")
            def test_it(llm, word):
                llm.complete(word)
        """)

        def bless(said):
            provider.default = lambda seen: said[seen.last_text]
            chosen = [f"test_it.py::test_it[{word}]" for word in said]
            if said:
                project.run("--llm-mode=record", "--llm-bless", *chosen).assert_outcomes(passed=len(said))

        repo.merge(bless, base, ours, theirs)
        provider.default = "new"
        return repo.golden

    return merge


@pytest.mark.parametrize("flags", [(), ("-n", "2"), ("-W", "error::trialrun.TrialrunWarning")])
def test_plain_pytest_finishes_the_merge_and_says_so(project, merged, flags):
    golden = merged({"a": "old"}, {"b": "mine"}, {"c": "yours"})
    result = project.run(*flags)
    result.assert_outcomes(passed=3)
    assert "2 baselines came from one side alone: test_it[b], test_it[c]" in result.text
    assert replies(read_golden(golden)) == {"test_it[a]": "old", "test_it[b]": "mine", "test_it[c]": "yours"}
    assert "merge conflict" not in project.run().text


@pytest.mark.parametrize("options", ["", "min_score=0.5"])
def test_only_the_test_that_both_sides_changed_is_an_error_until_it_is_blessed(project, merged, options):
    golden = merged(dict.fromkeys("abc", "old"), {"a": "mine"}, {"a": "yours", "b": "yours"}, options)
    before = golden.read_bytes()
    project.replay().assert_outcomes(passed=2, errors=1)
    assert golden.read_bytes() == before
    project.run("--llm-bless", "test_it.py::test_it[c]")
    result = project.run()
    result.assert_outcomes(passed=2, errors=1)
    assert replies(read_golden(golden))["test_it[a]"] == ["mine", "yours"]
    said = next(line for line in result.outlines if line.startswith("E") and "Both sides of a merge" in line)
    assert project.run(*shlex.split(said.partition("settle it with: pytest")[2])).ret == 0
    assert replies(read_golden(golden))["test_it[a]"] == "mine"
    assert "conflicts" not in json.loads(golden.read_text())
    project.replay().assert_outcomes(passed=3)
