import errno
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from trialrun._cassettes.store import CassetteFile, Owner
from trialrun._runtime import files
from trialrun._runtime import locks as sharing

CASES = """
    @pytest.mark.parametrize("n", range(6))
    def test_it(llm, n):
        llm.complete(f"{n} first")
        llm.complete(f"{n} second")
"""
# With no chance to clean up, half-way through the Nth write to the folder that KILL names.
KILLER = """
    import os, signal
    folder, _, left = os.environ.get("KILL", "").partition(" ")
    replace, left = os.replace, int(left or 0)
    def dying(source, target):
        global left
        left -= folder in str(target)
        if left == 0:
            os.truncate(source, 20)
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        replace(source, target)
    if folder:
        os.replace = dying
"""


@pytest.fixture(autouse=True)
def _free_model(project):
    """So that no child process loads the price table."""
    project.ini(llm_model="ollama:m")


def strays(project):
    return list(project.path.glob("**/*.tmp"))


def run_killed(project, monkeypatch, when, *flags):
    project.write("conftest.py", KILLER)
    with monkeypatch.context() as patch:
        patch.setenv("KILL", when)
        assert project.run(*flags, fresh_process=True).ret not in (0, 1)
    assert len(strays(project)) == 1
    # The next run is a new process, as far as strays go.
    monkeypatch.setattr(files, "_swept", set())


def test_after_a_kill_during_a_cassette_write_only_that_call_is_paid_again(project, monkeypatch):
    project.tests(CASES)
    run_killed(project, monkeypatch, f"{os.sep}cassettes{os.sep} 5")
    assert (project.requests, len(project.entries)) == (5, 4)
    project.run().assert_outcomes(passed=6)
    assert (project.requests, strays(project)) == (8, [])
    project.replay().assert_outcomes(passed=6)


def test_a_kill_during_a_blessing_leaves_the_old_baselines(project, monkeypatch):
    project.tests(CASES)
    project.run("--llm-bless", "-k", "0")
    golden = project.path / ".trialrun/golden/test_it.json"
    before = golden.read_bytes()
    run_killed(project, monkeypatch, f"{os.sep}golden{os.sep} 1", "--llm-bless")
    assert golden.read_bytes() == before
    assert "5 new or changed" in project.replay("--llm-bless").text
    assert strays(project) == []


@pytest.mark.skipif(os.name == "nt", reason="No sweep can delete a file that is open")
def test_a_write_survives_another_runs_sweep(tmp_path, monkeypatch):
    fsync = os.fsync

    def swept(descriptor):
        monkeypatch.setattr(os, "fsync", fsync)
        next(tmp_path.iterdir()).unlink()

    monkeypatch.setattr(os, "fsync", swept)
    files.write_atomically(tmp_path / "file", b"whole")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"whole"]


def break_disk(monkeypatch, folder, code):
    """Root ignores mode bits. A full disk fails once the file is open, and a read-only one before."""

    def failing(original, applies):
        def call(path, *arguments, **options):
            if path.is_relative_to(folder) and applies(path, *arguments, **options):
                if code == errno.ENOSPC:
                    path.touch()
                raise OSError(code, os.strerror(code), str(path))
            return original(path, *arguments, **options)

        return call

    monkeypatch.setattr(Path, "open", failing(Path.open, lambda path, mode="r", *_, **__: "r" not in mode))
    if code == errno.EROFS:
        monkeypatch.setattr(Path, "unlink", failing(Path.unlink, lambda *_, **__: True))
        monkeypatch.setattr(Path, "mkdir", failing(Path.mkdir, lambda path, *_, **__: not path.exists()))


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_disk_that_takes_no_writes_costs_one_call_and_harms_no_file(project, provider, monkeypatch, code):
    project.tests(CASES)
    project.run("--llm-bless")
    stored = project.stored_text()
    break_disk(monkeypatch, project.path / ".trialrun", code)
    provider.default = "new"
    result = project.run("--llm-mode=record", "--llm-json=run.json")
    result.assert_outcomes(errors=1)
    assert (result.ret, project.requests, (project.path / "run.json").exists()) == (1, 1, True)
    assert f"stopping after a cassette could not be written: {os.strerror(code)}" in result.text
    assert (project.run().ret, project.requests) == (0, 0)
    result = project.run("--llm-mode=live", "--llm-bless")
    assert (result.ret, "Could not bless" in result.text) == (4, True)
    project.edit("range(6)", "range(5)")
    if code == errno.EROFS:
        result = project.replay("--llm-prune")
        assert (result.ret, "Could not prune" in result.text) == (4, True)
    assert project.stored_text() == stored


def test_an_sdk_does_not_pay_again_for_a_reply_that_cannot_be_written(project, monkeypatch):
    project.tests("""
        import anthropic
        @pytest.mark.llm
        def test_it():
            anthropic.Anthropic().messages.create(model="m", max_tokens=9, messages=[{"role": "user", "content": "a"}])
    """)
    break_disk(monkeypatch, project.path / ".trialrun", errno.ENOSPC)
    project.run().assert_outcomes(errors=1)
    assert project.requests == 1


def test_a_reply_is_recorded_even_with_nowhere_to_put_a_lock(project, monkeypatch):
    class Temporary:
        def gettempdir():
            return project.path / "pytest.ini"

    monkeypatch.setattr(sharing, "tempfile", Temporary)
    project.tests(CASES)
    project.run().assert_outcomes(passed=6)
    assert len(project.entries) == 12


def test_a_crashed_worker_loses_no_reply_and_passes_no_set(project):
    project.tests("""
        @pytest.mark.llm(min_score=0.5)
        @pytest.mark.parametrize("n", range(4))
        def test_it(llm, n, pytestconfig):
            llm.complete("hi")
            if n == 1 and hasattr(pytestconfig, "workerinput"): os._exit(1)
    """)
    assert project.run("-n", "1", "--llm-bless").ret == 1
    assert [test["outcome"] for test in project.record["tests"]] == ["passed", "error", "passed", "passed"]
    assert [gate["outcome"] for gate in project.record["gates"]] == ["error"]
    assert "test_it[1]" not in (project.path / ".trialrun/golden/test_it.json").read_text()
    project.replay().assert_outcomes(passed=4)


def test_two_runs_at_once_keep_each_others_recordings(project, provider):
    together = threading.Barrier(2, timeout=120)
    provider.default = lambda seen: str(together.wait())
    project.tests("def test_it(llm):\n    for n in range(15): llm.complete(str(n))")
    command = [sys.executable, "-m", "pytest"]
    flags = ["--llm-model=ollama:a", "--llm-model=ollama:b"]
    runs = [subprocess.Popen([*command, flag], cwd=project.path) for flag in flags]
    assert [run.wait(300) for run in runs] == [0, 0]
    assert len(project.entries) == 30


def test_an_edit_waits_for_another_process(tmp_path):
    """A second lock on the same file stands for that process."""
    from filelock import FileLock, Timeout

    locks = []
    with pytest.MonkeyPatch.context() as patch:
        lock_for = sharing._lock_for
        patch.setattr(sharing, "_lock_for", lambda path: locks.append(lock_for(path)) or locks[-1])
        with CassetteFile(tmp_path / "a.json", Owner("test", "a")).editing(), pytest.raises(Timeout):
            FileLock(locks[0].lock_file).acquire(timeout=0)


@pytest.mark.parametrize("first_turn_replays", [False, True])
def test_two_recordings_of_one_conversation_are_not_mixed(project, provider, first_turn_replays):
    """The second run starts and ends while the first is between its turns."""
    provider.default = lambda seen: f"reply {len(provider.seen)}"
    if first_turn_replays:
        project.tests("def test_it(llm): llm.complete('hi')")
        project.run()
    project.tests("""
        import subprocess, sys
        def test_it(llm, request):
            first = llm.complete("hi")
            if request.config.option.llm_mode == "auto":
                subprocess.run([sys.executable, "-m", "pytest", "--llm-mode=record"], check=True)
            llm.complete(first)
    """)
    project.run("--llm-mode=auto").assert_outcomes(passed=1)
    project.replay().assert_outcomes(passed=1)
    assert len(project.entries) == 2


def test_a_file_that_windows_holds_for_a_moment_is_still_replaced(tmp_path, monkeypatch):
    refusals, replace = [PermissionError(errno.EACCES, "Access is denied")] * 2, Path.replace

    def held(source, target):
        if refusals:
            raise refusals.pop()
        return replace(source, target)

    monkeypatch.setattr(files, "_PAUSES", (0, 0))
    monkeypatch.setattr(Path, "replace", held)
    files.write_atomically(tmp_path / "a.json", b"new")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a.json": b"new"}
