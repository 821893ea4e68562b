import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.cassettes import cassette_in, entry, on_disk, pieces_in, record, wholes

from trialrun import CassetteError, TrialrunWarning
from trialrun._cassettes import store
from trialrun._cassettes.deferred import finish_writing
from trialrun._cassettes.stored import log_of

ENTRIES = [entry(f"question {n}", reply="word " * 200) for n in range(600)]


@pytest.fixture
def written(monkeypatch):
    """The size of each rewrite of a cassette."""
    # What earlier tests of this process left for the run's end would be counted too.
    finish_writing()
    sizes, write = [], store.write_atomically
    monkeypatch.setattr(store, "write_atomically", lambda path, data: (sizes.append(len(data)), write(path, data)))
    return sizes


@pytest.fixture
def killed(tmp_path):
    """One entry is in the file, and two in its log."""
    file = cassette_in(tmp_path)
    for each in ENTRIES[:3]:
        file.add(*each)
    return cassette_in(tmp_path)


def refuse(*arguments):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_trial_rewrites_its_file_once(tmp_path, written):
    file = record(cassette_in(tmp_path), *ENTRIES)
    assert (len(written), list(file.path.parent.iterdir())) == (2, [file.path])


def test_many_trials_that_each_replace_an_entry_write_little_more_than_one_does(tmp_path, written):
    record(cassette_in(tmp_path), *ENTRIES)
    written.clear()
    file, renewed = cassette_in(tmp_path), [entry(f"edited {n}", reply="word " * 200) for n in range(50)]
    for (stale, _), new in zip(ENTRIES, renewed, strict=False):
        file.add(*new)
        with file.editing():
            file.entries = {slot: each for slot, each in file.entries.items() if slot != stale}
        file.settle()
    assert on_disk(file) == wholes(*ENTRIES[50:], *renewed)
    finish_writing()
    assert (len(written), list(file.path.parent.iterdir())) == (2, [file.path])
    assert on_disk(file) == wholes(*ENTRIES[50:], *renewed)


def test_a_named_cassette_is_not_read_and_written_for_each_block(project, written, monkeypatch):
    reads, read = [], store.read_contents
    monkeypatch.setattr(store, "read_contents", lambda path: reads.append(path.parent.name) or read(path))
    monkeypatch.setattr(store, "_REWRITING_ALLOWANCE", 1)
    project.tests("""
        def test_it(llm):
            for n in range(40):
                with cassette("index"): llm.complete(str(n))
    """)
    project.run().assert_outcomes(passed=1)
    finish_writing()
    assert (len(written), reads.count("by-name"), len(project.entries)) == (3, 1, 40)
    project.replay().assert_outcomes(passed=1)
    assert reads.count("by-name") == 2


def test_a_process_folds_its_logs_as_it_ends(project, provider):
    provider.default = "word " * 20_000
    project.tests("@pytest.mark.llm(runs=6)\ndef test_it(llm): llm.complete('hi')")
    project.run("-n", "1").assert_outcomes(passed=1)
    assert (len(project.entries), list(project.path.rglob("*.jsonl"))) == (6, [])


def test_a_killed_runs_replies_replay_and_a_run_that_may_write_folds_them(project):
    project.tests("def test_it(llm):\n    llm.complete('a'), llm.complete('b'), llm.complete('c'), os._exit(1)")
    project.run(fresh_process=True)
    project.edit(", os._exit(1)", "")
    log = log_of(project.cassettes[0])
    project.replay().assert_outcomes(passed=1)
    assert log.exists()
    project.run().assert_outcomes(passed=1)
    assert (project.requests, len(project.entries), log.exists()) == (0, 3, False)


@pytest.mark.parametrize(("kept", "entries"), [(10, 1), (-10, 2), (-1, 3)])
def test_a_torn_last_line_loses_only_itself(killed, kept, entries):
    log = log_of(killed.path)
    log.write_bytes(log.read_bytes()[:kept])
    whole = ENTRIES[:entries]
    assert on_disk(killed) == wholes(*whole)
    killed.add(*ENTRIES[3])
    assert on_disk(killed) == wholes(*whole, ENTRIES[3])


def test_damage_inside_a_log_is_an_error_that_names_it(killed):
    log = log_of(killed.path)
    log.write_bytes(log.read_bytes().replace(b'{"key"', b"", 1))
    with pytest.raises(CassetteError, match=log.name):
        killed.load()


def test_a_log_that_outlives_its_fold_brings_nothing_back(killed, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(store, "remove_stored", lambda path: None)
        with killed.editing():
            del killed.entries[ENTRIES[1][0]]
    assert log_of(killed.path).exists()
    assert on_disk(killed) == wholes(ENTRIES[0], ENTRIES[2])


def test_a_disk_that_fills_before_the_fold_loses_nothing(killed, monkeypatch):
    killed.load()
    monkeypatch.setattr(store, "write_atomically", refuse)
    with pytest.warns(TrialrunWarning, match="No space left.* No recording was lost"):
        killed.settle()
    assert on_disk(killed) == wholes(*ENTRIES[:3])


def test_a_disk_that_fills_during_an_append_stops_the_run_and_harms_no_line(killed, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", refuse)
        with pytest.raises(CassetteError, match="No space left") as raised:
            killed.add(*ENTRIES[3])
    assert raised.value._fatal
    killed.add(*ENTRIES[4])
    assert wholes(*ENTRIES[:3], ENTRIES[4]).items() <= on_disk(killed).items()


def test_two_runs_share_a_log_and_each_reads_only_what_is_new(tmp_path, monkeypatch):
    one, other = cassette_in(tmp_path), cassette_in(tmp_path)
    turns = [entry(*(f"turn {turn}, " * 20 for turn in range(n))) for n in range(1, 21)]
    for number, each in enumerate(turns):
        if number == 4:
            monkeypatch.setattr(store, "read_contents", None)
        (one, other)[number % 2].add(*each)
    monkeypatch.undo()
    one.settle()
    other.add(*ENTRIES[0])
    assert on_disk(one) == wholes(*turns, ENTRIES[0])


RACER = """
import sys
from pathlib import Path
from support.cassettes import PROMPT, cassette_in, entry, on_disk, record
from trialrun._cassettes.deferred import finish_writing
from trialrun._runtime.context import configured
root, name = Path(sys.argv[1]), sys.argv[2]
for turn in range(60):
    with configured():
        file = record(cassette_in(root, name), entry(PROMPT), entry(str(turn)))
    with configured(chosen_mode="replay"):
        on_disk(file)
    with configured():
        record(cassette_in(root, name), entry("short"))
        finish_writing()
"""


def test_no_run_sweeps_a_piece_that_another_is_writing_an_entry_for(tmp_path):
    tests = Path(__file__).parents[1]
    runs = [subprocess.Popen([sys.executable, "-c", RACER, tmp_path, name], cwd=tests) for name in "abc"]
    assert [run.wait(300) for run in runs] == [0, 0, 0]
    assert pieces_in(tmp_path) == []
