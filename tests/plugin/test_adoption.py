"""A renamed or moved test finds its cassette and its baseline by content."""

import json
import os
import shutil
import signal

import pytest

from trialrun._cli.main import main

ONE = """
    class TestOld:
        def test_old(self, llm):
            judge(llm.complete("Help?"), "Is it polite?", model="openai:judge")
"""
SET = """
    @pytest.mark.llm(min_score=0)
    @pytest.mark.parametrize("n", range(12))
    def test_old(llm, n):
        llm.complete(FIRST)
        assert llm.complete(f"Answer {n}") and not os.environ.get("BREAK")
"""
TWINS = "def test_a(llm): llm.complete('hi')\ndef test_b(llm): llm.complete('hi')"


def baselines(project):
    files = sorted(project.path.glob("**/.trialrun/golden/*.json"))
    return {path.stem: list(json.loads(path.read_bytes())["tests"]) for path in files}


def owners(project):
    return sorted(json.loads(path.read_bytes())["owner"]["name"] for path in project.cassettes)


def gate(project):
    return next(each for each in project.record["gates"] if each["kind"] == "baseline")


def move(project, new, old="test_it.py"):
    (project.path / new).parent.mkdir(parents=True, exist_ok=True)
    (project.path / old).rename(project.path / new)


@pytest.fixture
def one(project, provider):
    provider.default = lambda seen: {"reason": "So.", "verdict": "PASS"} if seen.body["model"] == "judge" else "Gladly"
    project.tests(ONE)
    project.run("--bless")
    return project


@pytest.fixture(params=['f"Question {n}"', '"Hello"'], ids=["own first request", "one first request"])
def any_set(project, request):
    project.tests(SET.replace("FIRST", request.param))
    project.run("--bless")
    return project


@pytest.fixture
def a_set(project):
    project.tests(SET.replace("FIRST", 'f"Question {n}"'))
    project.run("--bless")
    return project


@pytest.mark.parametrize(
    ("change", "new"),
    [
        (lambda project: project.edit("test_old", "test_new"), "test_it.py::TestOld::test_new"),
        (lambda project: project.edit("TestOld", "TestNew"), "test_it.py::TestNew::test_old"),
        (lambda project: move(project, "test_new.py"), "test_new.py::TestOld::test_old"),
        (lambda project: move(project, "deep/er/test_it.py"), "deep/er/test_it.py::TestOld::test_old"),
    ],
    ids=["function", "class", "file", "folder"],
)
def test_a_replay_borrows_and_a_run_that_may_write_moves(one, change, new):
    before = one.snapshot(), baselines(one)
    change(one)
    said = "the cassette and baseline of test_it.py::TestOld::test_old"
    result = one.replay("--llm-strict")
    result.assert_outcomes(passed=1, warnings=0)
    assert f"Borrowed {said} for {new}." in result.text
    assert "0 of 1 test changed\n" in result.text
    assert (one.snapshot(), baselines(one)) == before

    result = one.run("--llm-strict")
    result.assert_outcomes(passed=1, warnings=0)
    assert (one.requests, result.text.count(f"Moved {said} to {new}.")) == (0, 1)
    assert [owners(one)] == list(baselines(one).values()) == [[new.partition("::")[2]]]
    assert [each for each in one.path.glob("**/.trialrun/**") if each.is_dir() and not any(each.iterdir())] == []

    result = one.replay("--llm-strict")
    assert "0 of 1 test changed\n" in result.text
    assert "Borrowed" not in result.text


@pytest.mark.parametrize("mode", ["replay", "auto", "record", "live"])
def test_a_renamed_test_that_loses_a_blessed_pass_is_red(one, mode):
    one.edit("test_old", "test_new")
    one.edit("judge(llm", "print(llm")
    one.edit(', model="openai:judge"', "")
    result = one.run(f"--llm-mode={mode}")
    result.assert_outcomes(failed=1)
    assert "A blessed PASS no longer holds" in result.text


@pytest.mark.parametrize("flags", [["--llm-mode=replay"], [], ["-n", "2"], ["--llm-jobs=4"]], ids=" ".join)
def test_a_renamed_set_that_got_worse_is_red(any_set, monkeypatch, flags):
    any_set.edit("test_old", "test_new")
    move(any_set, "sub/test_new.py")
    monkeypatch.setenv("BREAK", "1")
    result = any_set.run("--llm-strict", *flags)
    assert (result.ret, any_set.requests, gate(any_set)["outcome"], gate(any_set)["value"]) == (1, 0, "failed", -1)
    assert result.text.count("12 cassettes and 12 baselines of test_it.py::test_old") == 1
    assert "no test owns" not in result.text
    monkeypatch.delenv("BREAK")
    assert any_set.replay("--llm-strict").ret == 0
    assert "12 cases replayed unchanged" in gate(any_set)["reason"]


def test_a_moved_cassette_keeps_the_time_of_its_recording(one):
    os.utime(one.cassettes[0], (10**9, 10**9))
    move(one, "test_new.py")
    assert "Moved the cassette" in one.run().text
    assert [path.stat().st_mtime for path in one.cassettes] == [10**9]


def test_a_renamed_file_is_one_line(project):
    project.tests(TWINS)
    project.run()
    move(project, "test_new.py")
    assert "\nMoved 2 cassettes of test_it.py to test_new.py.\n" in project.run().text
    assert project.requests == 0


def test_cases_with_an_edited_first_prompt_are_compared_with_the_baselines_that_are_left(a_set, monkeypatch):
    a_set.edit("range(12)", "range(100, 112)")
    a_set.edit('f"Question {n}"', 'f"Question {n - 98}"')
    a_set.run().assert_outcomes(passed=12, warnings=2)
    assert "over 12 cases; 2 cases with new ids" in gate(a_set)["reason"]
    assert baselines(a_set)["test_it"] == sorted(f"test_old[{n}]" for n in [0, 1, *range(100, 110)])


def test_a_test_that_was_edited_as_its_file_was_renamed_stays_an_error_when_strict(project):
    project.tests("def test_a(llm): llm.complete('a')\ndef test_b(llm): llm.complete('b')")
    project.run("--bless")
    project.edit("('b')", "('edited')")
    project.edit("def test_a", "def test_added(llm): llm.complete('new')\ndef test_a")
    move(project, "test_new.py")
    for _ in range(2):
        result = project.run("--llm-strict")
        result.assert_outcomes(passed=2, errors=1)
        assert "ERROR test_new.py::test_b" in result.text
        assert "no test owns 1 baseline of test_it" in result.text


def test_a_case_of_another_function_does_not_answer_for_a_lost_baseline(project):
    source = "@pytest.mark.parametrize('n', '{}')\ndef test_{}(llm, n): llm.complete(n)\n"
    project.tests(source.format("a", "blessed"))
    project.run("--bless")
    project.tests(source.format("b", "blessed") + source.format("a", "other").replace("(n)", "('other')"))
    result = project.run("--llm-strict")
    result.assert_outcomes(passed=1, errors=1)
    assert "ERROR test_it.py::test_blessed[b]" in result.text


def test_cases_with_one_first_request_are_told_apart_after_a_column_is_added(project):
    project.tests("""
        @cases([{"q": f"Question {n}"} for n in range(3)])
        def test_it(llm, case): llm.complete("Hello"), llm.complete(case["q"])
    """)
    project.run("--bless")
    project.edit('{"q"', '{"id": n, "q"')
    result = project.run()
    assert "Moved 3 cassettes and 3 baselines of test_it.py::test_it to its new ids." in result.text
    assert (project.requests, baselines(project)) == (0, {"test_it": ["test_it[0]", "test_it[1]", "test_it[2]"]})


@pytest.mark.parametrize("mode", ["replay", "auto"])
def test_a_rename_does_not_settle_a_conflict_in_its_baseline(one, mode):
    golden = one.path / ".trialrun/golden/test_it.json"
    document = json.loads(golden.read_bytes())
    golden.write_text(json.dumps(document | {"conflicts": {"TestOld::test_old": [None]}}))
    move(one, "test_new.py")
    for _ in range(2):
        result = one.run(f"--llm-mode={mode}")
        result.assert_outcomes(errors=1)
        assert "Both sides of a merge" in result.text


def test_shared_content_moves_with_a_cassette(project):
    project.tests(
        "@pytest.mark.parametrize('n', 'ab')\ndef test_it(llm, n): llm.complete(n, system='Be kind.\\n' * 2000)"
    )
    project.run()
    move(project, "sub/test_it.py")
    project.run()
    assert (project.requests, (project.path / ".trialrun/cassettes").exists()) == (0, False)
    project.replay().assert_outcomes(passed=2)


def test_a_worker_with_a_disk_of_its_own_borrows_from_the_controller(a_set, tmp_path, monkeypatch):
    move(a_set, "test_new.py")
    shutil.copytree(a_set.path, tmp_path / "remote", ignore=shutil.ignore_patterns(".trialrun"))
    monkeypatch.setenv("BREAK", "1")
    result = a_set.replay("-d", f"--tx=popen//chdir={tmp_path / 'remote'}", fresh_process=True)
    assert "Borrowed 12 cassettes and 12 baselines" in result.text
    assert (result.ret, gate(a_set)["outcome"]) == (1, "failed")


def test_blessing_a_replay_moves_the_baseline_and_leaves_the_cassette(one):
    move(one, "test_new.py")
    before = one.snapshot()
    one.replay("--bless")
    assert (one.snapshot(), list(baselines(one))) == (before, ["test_new"])
    assert "Moved the cassette of" in one.run().text


@pytest.mark.parametrize("flags", [["--llm-mode=replay"], [], ["-n", "2"]], ids=" ".join)
def test_compared_models_keep_their_own_baselines(project, flags):
    models = ["--llm-model=openai:a", "--llm-model=openai:b"]
    project.tests("@pytest.mark.parametrize('n', range(4))\ndef test_old(llm, n): llm.complete(str(n))")
    project.run("--bless", *models)
    project.edit("test_old", "test_new")
    result = project.run("--llm-strict", *models, *flags)
    assert (result.ret, project.requests) == (0, 0)
    assert "0 of 8 tests changed\n" in result.text
    project.run(*models)
    assert baselines(project) == {"test_it": [f"test_new[{n}] @ openai:{m}" for n in range(4) for m in "ab"]}


def report(*files):
    with pytest.raises(SystemExit) as ending:
        main(["report", *files])
    return ending.value.code


def test_shards_add_up_to_the_gate_of_the_renamed_set(a_set, monkeypatch, capsys):
    a_set.edit("test_old", "test_new")
    monkeypatch.setenv("BREAK", "1")
    for shard in "12":
        a_set.replay(f"--llm-shard={shard}/2", f"--llm-json={shard}.json", "--llm-strict")
    capsys.readouterr()
    assert report("1.json", "2.json") == 1
    said = capsys.readouterr().out
    assert "test_new::baseline FAILED: score 1.00 -> 0.00" in said
    assert "no test owns" not in said


def test_shards_that_borrowed_one_cassette_for_two_tests_do_not_add_up(project, capsys):
    project.tests("def test_old(llm): llm.complete('hi')")
    project.run()
    project.tests(TWINS.replace("test_b", "test_c"))
    for shard in "12":
        project.replay(f"--llm-shard={shard}/2", f"--llm-json={shard}.json").assert_outcomes(passed=1, deselected=1)
    assert report("1.json", "2.json") != 0
    assert "both took a cassette of test_old" in capsys.readouterr().err


def test_where_two_could_match_neither_is_taken(project):
    project.tests(TWINS)
    project.run()
    before = project.snapshot()
    project.tests("def test_c(llm): llm.complete('hi')")
    said = "several names that are gone: test_it.py::test_a, test_it.py::test_b"
    result = project.replay("--llm-prune")
    result.assert_outcomes(errors=1)
    assert said in result.text
    result = project.run()
    result.assert_outcomes(passed=1, warnings=1)
    assert (said in result.text, project.requests) == (True, 1)
    assert project.snapshot().items() > before.items()


@pytest.mark.parametrize("flags", [[], ["-n", "2"]], ids=" ".join)
def test_a_copy_and_a_rename_never_share_a_reply(project, flags):
    project.tests("def test_old(llm): llm.complete('hi')")
    project.run()
    project.tests(TWINS)
    result = project.replay(*flags)
    result.assert_outcomes(passed=1, errors=1)
    assert "tests never share a reply" in result.text
    project.run(*flags).assert_outcomes(passed=2)
    assert (project.requests, owners(project)) == (1, ["test_a", "test_b"])


@pytest.mark.parametrize("flags", [[], ["-k", "test_a"]], ids=" ".join)
def test_a_new_test_leaves_the_cassette_to_the_one_with_its_name(project, flags):
    project.tests("def test_b(llm): llm.complete('hi')")
    project.run("--bless")
    (project.path / "test_it.py").unlink()
    project.tests(TWINS, "test_new.py")
    assert "left for test_new.py::test_b" in project.run(*flags).text
    project.run()
    assert (project.requests, baselines(project)) == (0, {"test_new": ["test_b"]})


KEPT = "def test_kept(llm): llm.complete('hi')"
CASE = "@pytest.mark.parametrize('n', VALUES)\ndef test_kept(llm, n): llm.complete('hi')"
METHOD = "class TestIt:\n  def test_kept(self, llm): llm.complete('hi')"
BY_HOOK = "def pytest_generate_tests(metafunc):\n  if 'n' in metafunc.fixturenames: metafunc.parametrize('n', VALUES)\n"


@pytest.mark.parametrize("selection", [[], ["test_z.py"]], ids=["collected", "not collected"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (KEPT, KEPT),
        (KEPT, f"@pytest.mark.skip\n{KEPT}"),
        (KEPT, f"if os.name == 'other':\n  {KEPT}"),
        (KEPT, f"pytest.importorskip('absent_module')\n{KEPT}"),
        (KEPT, "def broken(:"),
        (KEPT, "from base import test_kept"),
        (KEPT, "from base import *"),
        (KEPT, "if os.name == 'other':\n  from base import *"),
        (KEPT, "import base\nglobals()['test_' + 'kept'] = base.test_kept"),
        (METHOD, "import base\nclass TestIt(base.Base): pass"),
        (CASE.replace("VALUES", "[1]"), CASE.replace("VALUES", "[]")),
        tuple(BY_HOOK.replace("VALUES", values) + KEPT.replace("llm)", "llm, n)") for values in ("[1]", "[2]")),
    ],
    ids=[
        *("unchanged", "skipped", "other platform", "missing extra", "syntax error", "imported", "star"),
        *("star elsewhere", "generated", "inherited", "no cases here", "cases from a hook"),
    ],
)
def test_a_test_that_may_still_exist_keeps_its_cassette(project, before, after, selection):
    project.write("base.py", f"{KEPT}\n{METHOD.replace('TestIt', 'Base')}")
    project.tests(before)
    project.run()
    recorded = project.snapshot()
    project.tests(f"def test_sibling(llm): llm.complete('other')\n{after}")
    project.tests("def test_new(llm): llm.complete('hi')", "test_z.py")
    result = project.run("--continue-on-collection-errors", "-k", "test_new", *selection)
    assert (project.requests, "Moved" in result.text) == (1, False)
    assert project.snapshot().items() > recorded.items()


@pytest.mark.parametrize("selection", [["test_it.py::test_kept[2]"], ["-k", "2"]], ids=" ".join)
def test_a_case_that_was_not_selected_keeps_its_cassette(project, selection):
    project.tests(CASE.replace("VALUES", "[1]"))
    project.run()
    project.edit("[1]", "[1, 2]")
    project.run(*selection)
    assert (project.requests, owners(project)) == (1, ["test_kept[1]", "test_kept[2]"])


def test_the_ids_of_a_repeated_run_are_no_rename(project):
    project.write(
        "conftest.py",
        """
        import os, pytest
        def pytest_generate_tests(metafunc):
            if os.environ.get("REPEAT"):
                metafunc.fixturenames.append("__pytest_repeat_step_number")
                metafunc.parametrize("__pytest_repeat_step_number", [0], ids=["1-1"])
        """,
    )
    project.tests(KEPT)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REPEAT", "1")
        project.run()
    project.run()
    assert owners(project) == ["test_kept", "test_kept[1-1]"]
    project.edit("test_kept", "test_new")
    next(path for path in project.cassettes if "-1-1-" in path.name).unlink()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REPEAT", "1")
        project.run()
    assert owners(project) == ["test_kept", "test_new[1-1]"]


def test_a_test_moved_out_of_a_module_that_is_not_collected_is_found(project):
    project.tests(f"{KEPT}\ndef test_moves(llm): llm.complete('hi')")
    project.run()
    project.tests(f"# test_moves is in test_z.py\n{KEPT}")
    project.tests("def test_moved(llm): llm.complete('hi')", "test_z.py")
    assert "of test_it.py::test_moves to test_z.py::test_moved" in project.run("test_z.py").text


@pytest.mark.parametrize("marker", ["env/pyvenv.cfg", "env/.git"])
def test_other_projects_in_the_folder_are_left_alone(project, marker):
    project.tests(KEPT)
    project.run()
    project.write(marker, "")
    shutil.move(project.path / ".trialrun", project.path / "env")
    project.run()
    assert (project.requests, len(project.cassettes)) == (1, 2)


FIXTURE = """
    @pytest.fixture(scope="SCOPE")
    def topic(): return Model().complete("set up")
    class TestIt:
        def test_it(self, topic, llm): llm.complete("hi")
"""


@pytest.mark.parametrize("scope", ["class", "module", "session"])
@pytest.mark.parametrize("change", ["fixture", "file", "class"])
def test_a_wider_fixture_finds_its_cassette(project, scope, change):
    project.tests(FIXTURE.replace("SCOPE", scope))
    project.run()
    if change == "file":
        move(project, "sub/test_new.py")
    else:
        project.edit(*{"fixture": ("topic", "subject"), "class": ("TestIt", "TestNew")}[change])
    assert "Borrowed" in project.replay().text
    project.run().assert_outcomes(passed=1, warnings=0)
    assert (project.requests, len(project.cassettes)) == (0, 2)
    assert "Borrowed" not in project.replay().text


def test_every_worker_replays_a_renamed_fixture(project):
    project.tests("""
        @pytest.fixture(scope="session")
        def topic(): return Model().complete("set up")
        @pytest.mark.parametrize("n", range(4))
        def test_it(topic, llm, n): llm.complete(str(n))
    """)
    project.run()
    project.edit("topic", "subject")
    for mode in ("replay", "auto"):
        result = project.run("-n", "2", f"--llm-mode={mode}")
        assert (result.ret, project.requests, result.text.count("test_it.py::fixture topic")) == (0, 0, 1)


def test_a_fixture_that_another_module_still_uses_keeps_its_cassette(project):
    fixture = "@pytest.fixture(scope='module')\ndef topic(): return Model().complete('set up')"
    project.tests(fixture, "conftest.py")
    project.tests("def test_it(topic, llm): pass")
    project.run()
    project.tests("def test_new(topic, llm): pass", "test_z.py")
    project.run("test_z.py")
    assert (project.requests, len(project.cassettes)) == (1, 2)


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_baseline_follows_its_cassette_after_a_kill(one, monkeypatch):
    one.edit("test_old", "test_new")
    one.write("test_z.py", "import os, signal\ndef test_kill(): os.kill(os.getpid(), signal.SIGKILL)")
    one.run(fresh_process=True)
    assert (owners(one), baselines(one)) == (["TestOld::test_new"], {"test_it": ["TestOld::test_old"]})
    assert "0 of 1 test changed\n" in one.replay("test_it.py", "--llm-strict").text
    assert "Moved the cassette and baseline" in one.run("test_it.py", "--llm-prune").text
    assert baselines(one) == {"test_it": ["TestOld::test_new"]}


def test_a_damaged_baseline_of_the_former_name_is_an_error_and_nothing_moves(one):
    move(one, "test_new.py")
    one.edit('"scores"', '"typo"', ".trialrun/golden/test_it.json")
    before = one.snapshot()
    result = one.run()
    result.assert_outcomes(errors=1)
    assert ("Cannot read the baseline" in result.text, one.requests, one.snapshot()) == (True, 0, before)


def test_a_secret_in_an_id_stays_out_of_what_is_said_and_stored(project):
    project.ini(llm_redact=r"\w+@shop\.test")
    project.tests(CASE.replace("VALUES", "['ada@shop.test', 'bob@shop.test']").replace("'hi'", "n[0]"))
    project.run("--bless")
    project.edit("test_kept", "test_new")
    result = project.run("--llm-strict", "-q")
    assert (result.ret, project.requests) == (0, 0)
    assert "shop.test" not in result.text + project.stored_text()
    assert "0 of 2 tests changed\n" in project.replay().text


@pytest.mark.parametrize(
    "flags", [["--llm-mode=replay"], [], ["--llm-mode=replay", "-n", "2"], ["-n", "2"]], ids=" ".join
)
@pytest.mark.parametrize("change", ["function", "file"])
def test_pruning_takes_nothing_that_a_renamed_test_found(a_set, change, flags):
    move(a_set, "test_new.py") if change == "file" else a_set.edit("test_old", "test_new")
    a_set.run("--llm-prune", *flags)
    assert a_set.replay("--llm-strict").ret == 0
    assert "12 cases replayed unchanged" in gate(a_set)["reason"]
