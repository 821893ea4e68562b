"""Cassettes after a real `git merge`."""

import contextlib
import json
import os
import random
import shutil
import subprocess
import warnings

import pytest
from support.cassettes import PROMPT, cassette_in, entry, on_disk, pieces_in, record, record_in_format_1, wholes

from trialrun import CassetteError, TrialrunWarning
from trialrun._cassettes.deferred import finish_writing
from trialrun._cassettes.store import read_cassette
from trialrun._runtime.context import configured


def git(folder, *words, check=True):
    who = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.run(["git", *who, *words], cwd=folder, env=env, check=check, capture_output=True).returncode


def merge(folder, make, base, ours, theirs, *flags):
    """`make` writes the files of each commit. Whether git found a conflict."""
    git(folder, "init")
    for branch, state in ((["base"], base), (["theirs"], theirs), (["ours", "base"], ours)):
        git(folder, "checkout", "-b", *branch)
        with configured():
            if state:
                make(state)
            finish_writing()
        git(folder, "add", "-A")
        git(folder, "commit", "--allow-empty", "-m", "Record")
    return git(folder, *flags, "merge", "theirs", check=False) != 0


def go_on(folder, state):
    if state != "unmerged":
        git(folder, "add", "-A")
    if state in ("committed", "pulled"):
        git(folder, "commit", "-m", "Merge")
    if state == "pulled":
        (folder / ".git/index").unlink()
        git(folder, "reset")
    if state == "exported":
        (folder / ".git").rename(folder / "no-git")


def conversation(word, turns, trial=1):
    """Each turn quotes the replies before it."""
    replies = [f"{word} {turn}" for turn in range(turns)]
    return [entry("Go.", *replies[:n], reply=replies[n], trial=trial, ms=len(word) + n) for n in range(turns)]


@pytest.mark.parametrize("state", ["unmerged", "added", "committed", "pulled"])
@pytest.mark.parametrize("write", [record, record_in_format_1])
@pytest.mark.parametrize("has_base", [True, False], ids=["both modified", "both added"])
def test_both_sides_are_read_and_each_trial_keeps_one_conversation_whole(tmp_path, has_base, write, state):
    base = [*conversation("old", 1), *conversation("old", 1, trial=2)] * has_base
    ours = [*conversation("mine", 3), *conversation("mine", 2, trial=2)]
    theirs = [*conversation("yours", 2), *conversation("yours", 3, trial=2)]
    assert merge(tmp_path, lambda entries: write(cassette_in(tmp_path), *entries), base, ours, theirs)
    go_on(tmp_path, state)
    file, expected = cassette_in(tmp_path), wholes(*theirs, *ours, *conversation("yours", 3, trial=2))
    with configured(chosen_mode="replay"), pytest.warns(TrialrunWarning, match="merge conflict markers"):
        cassette_in(tmp_path).load()
    file.load()
    file.settle()
    assert json.loads(file.path.read_text())["format"] == (2 if write is record else 1)
    assert on_disk(file) == expected


def test_a_reply_that_only_one_side_recorded_again_is_the_one_kept(tmp_path):
    old, new, other = entry("a", reply="old"), entry("a", reply="new", ms=2), entry("b", trial=2)
    assert merge(tmp_path, lambda entries: record(cassette_in(tmp_path), *entries), [old], [old, other], [new])
    assert on_disk(cassette_in(tmp_path)) == wholes(new, other)


def test_two_tests_that_each_replaced_the_same_one_keep_their_own_recordings(tmp_path):
    def make(name):
        shutil.rmtree(tmp_path / ".trialrun", ignore_errors=True)
        record(cassette_in(tmp_path, name), *said[name])

    same = [entry(f"the same {n}") for n in range(4)]
    said = {name: [*same, entry(name, reply=name)] for name in ("old", "mine", "yours")}
    assert merge(tmp_path, make, *said)
    for name in ("mine", "yours"):
        assert b"<<<<<<<" in cassette_in(tmp_path, name).path.read_bytes()
        assert on_disk(cassette_in(tmp_path, name)) == wholes(*said[name])


def test_a_side_in_each_format_is_read(tmp_path):
    sides = (record_in_format_1, entry("a")), (record, entry("b", ms=2)), (record_in_format_1, entry("c", ms=3))
    assert merge(tmp_path, lambda side: side[0](cassette_in(tmp_path), side[1]), *sides)
    assert on_disk(cassette_in(tmp_path)) == wholes(sides[1][1], sides[2][1])


@pytest.mark.parametrize("style", ["merge", "diff3"])
def test_markers_alone_give_what_both_sides_added(tmp_path, style):
    base, ours, theirs = conversation("old", 2), entry("mine", reply="a\nb"), entry("yours", "too")
    sides = base, [*base, ours], [*base, theirs]
    assert merge(tmp_path, lambda e: record(cassette_in(tmp_path), *e), *sides, "-c", f"merge.conflictStyle={style}")
    go_on(tmp_path, "exported")
    assert on_disk(cassette_in(tmp_path)) == wholes(*base, ours, theirs)


@pytest.mark.parametrize("write", [record, record_in_format_1])
def test_markers_alone_never_pair_one_sides_request_with_the_others_reply(tmp_path, write):
    kept, far = entry("kept"), {f"x{n}": "padding " * 9 for n in range(6)}
    base = entry("old prompt", reply=far | {"verdict": "FAIL"} | {"z": far}, **far)
    ours = entry("new prompt", reply=far | {"verdict": "FAIL"} | {"z": far}, ms=2, **far)
    theirs = entry("old prompt", reply=far | {"verdict": "PASS"} | {"z": far}, ms=3, **far)
    assert merge(tmp_path, lambda each: write(cassette_in(tmp_path), kept, each), base, ours, theirs)
    go_on(tmp_path, "exported")
    with pytest.warns(TrialrunWarning, match="may have been mixed by a merge"):
        (file := cassette_in(tmp_path)).load()
    assert list(file.entries) == [kept[0]]


@pytest.mark.parametrize("seed", range(40))
def test_no_textual_merge_passes_off_an_entry_that_neither_side_recorded(tmp_path, seed):
    chance, known = random.Random(seed), []

    def fresh():
        said = [f"turn {n}, " * 15 for n in range(chance.randrange(4))]
        known.append(entry(*said, chance.choice("ab"), reply=chance.choice(["yes", "no", "a\nb"]), ms=len(known) % 3))
        return known[-1]

    def changed(entries):
        choices = ([[each]] * 5 + [[], [fresh()], [each, fresh()]] for each in entries)
        return [each for options in choices for each in chance.choice(options)] or entries

    base = [fresh() for _ in range(5)]
    ours, *others = (
        record(cassette_in(tmp_path / name), *side)
        for name, side in zip("obt", (changed(base), base, changed(base)), strict=True)
    )
    git(
        tmp_path,
        "merge-file",
        *chance.choice([[], [], ["--ours"], ["--union"]]),
        ours.path,
        *(f.path for f in others),
        check=False,
    )
    entries = {}
    with contextlib.suppress(CassetteError):
        # One that is marked as edited is doubted when it is replayed.
        entries = {slot: each.whole() for slot, each in read_cassette(ours.path)[1].items() if not each.is_edited}
    for slot, whole in entries.items():
        versions = [stored.whole() for each, stored in known if each == slot]
        assert whole in versions or (
            "lost in a merge" in str(whole) and whole | {"request": versions[0]["request"]} in versions
        )


def test_a_pointer_whose_target_a_merge_removed_costs_no_reply(tmp_path):
    first, second = entry("a" * 200, "b"), entry("a" * 200, "b", "c", reply="kept")
    others = [entry(str(n)) for n in range(2)]
    sides = [first, *others], others, [first, *others, second]
    assert not merge(tmp_path, lambda entries: record(cassette_in(tmp_path), *entries), *sides)
    (file := cassette_in(tmp_path)).add(*entry("new"))
    file.settle()
    stored = read_cassette(file.path)[1][second[0]]
    assert stored.response().payload.data == {"reply": "kept"}
    assert stored.whole()["request"]["messages"][0].startswith("<<lost in a merge")


@pytest.mark.parametrize("state", ["unmerged", "pulled"])
def test_a_piece_that_only_the_other_branch_still_uses_comes_back_from_git(tmp_path, state):
    sides = ("a", entry(PROMPT)), ("a", entry("short")), ("b", entry(PROMPT))
    assert not merge(tmp_path, lambda side: record(cassette_in(tmp_path, side[0]), side[1]), *sides)
    if state == "pulled":
        git(tmp_path, "branch", "-D", "base", "theirs")
    with configured(chosen_mode="replay"), pytest.warns(TrialrunWarning, match="read from git's history"):
        assert on_disk(cassette_in(tmp_path, "b")) == wholes(entry(PROMPT))
    assert pieces_in(tmp_path) == []
    with configured(), warnings.catch_warnings(action="error"):
        on_disk(cassette_in(tmp_path, "b"))
    assert len(pieces_in(tmp_path)) == 1


def test_a_piece_that_was_deleted_by_hand_is_still_an_error(tmp_path):
    merge(tmp_path, lambda each: record(cassette_in(tmp_path), each), entry(PROMPT), None, None)
    shutil.rmtree(pieces_in(tmp_path)[0].parent)
    with configured(chosen_mode="replay"), pytest.raises(CassetteError, match="is missing"):
        on_disk(cassette_in(tmp_path))


SUITE = """
    from pathlib import Path
    @pytest.mark.parametrize("n", range(3))
    def test_it(llm, n):
        system = Path("prompt.txt").read_text()
        llm.complete(llm.complete(f"Draft {n}.", system=system), system=system)
"""


@pytest.mark.parametrize("outcome", ["blended", "ours", "theirs"])
@pytest.mark.parametrize("length", [200, len(PROMPT)], ids=["short prompt", "shared prompt"])
def test_plain_pytest_finishes_a_merge_of_two_edits_to_a_prompt(project, provider, length, outcome):
    """git takes each side's new piece for a rename of the old one, and blends the two into both."""
    provider.default = lambda seen: f"reply {len(provider.seen)}"
    project.write(".gitignore", "__pycache__\n")
    project.tests(SUITE)

    def make(prompt):
        project.write("prompt.txt", prompt)
        project.run().assert_outcomes(passed=3)

    base = PROMPT[:length]
    assert merge(project.path, make, base, base.replace("Rule 0", "Law 0"), base.replace("Rule 4:", "Law 4:"))
    if outcome != "blended":
        git(project.path, "checkout", outcome, "--", "prompt.txt")
        before = project.snapshot()
        result = project.replay()
        result.assert_outcomes(passed=3)
        assert ("holds merge conflict markers" in result.text, project.snapshot()) == (True, before)
    result = project.run(fresh_process=True)
    result.assert_outcomes(passed=3)
    assert (project.requests, len(project.entries)) == (6 if outcome == "blended" else 0, 6)
    assert "TrialrunWarning" not in result.text
    prompts = ["\n".join(json.loads(piece.read_text())) for piece in pieces_in(project.path)]
    assert prompts == [(project.path / "prompt.txt").read_text()] * (length > 200)
    assert "TrialrunWarning" not in project.replay().text


def test_an_edited_reply_is_doubted_until_the_edit_is_owned_or_recorded_over(project):
    project.tests("def test_it(llm): assert llm.complete('hi')")
    project.run()
    (path,) = project.cassettes
    project.edit("echo: hi", "changed", path)
    project.edit("('hi')", "('hi') == 'changed' and llm.complete('more')")
    # The first run writes the file again, which must not make the edit look like a recording.
    for mode in ("auto", "replay"):
        result = project.run(f"--llm-mode={mode}")
        result.assert_outcomes(passed=1)
        assert "is not as it was recorded" in result.text
    project.replay("--llm-strict").assert_outcomes(errors=1)
    edited = path.read_text()
    project.edit(f'"{project.entries[0]["check"]}"', "null", path)
    project.replay("--llm-strict").assert_outcomes(passed=1)
    path.write_text(edited)
    project.edit("'changed'", "'echo: hi'")
    project.run("--llm-mode=record").assert_outcomes(passed=1)
    project.replay("--llm-strict").assert_outcomes(passed=1)


def test_a_formatter_may_lay_a_cassette_out_again(tmp_path):
    turns = conversation("a long reply, " * 9, 4)
    file = record(cassette_in(tmp_path), *turns)
    file.path.write_text(json.dumps(json.loads(file.path.read_text()), sort_keys=True, indent="\t"))
    assert on_disk(file) == wholes(*turns)
