import re

import pytest

SUITE = """
    def test_first(llm): assert llm.complete("1") and not os.environ.get("BREAK")
    @pytest.mark.parametrize("n", [1, 2])
    def test_cases(llm, n): llm.complete(str(n))
    class TestGroup:
        def test_inner(self, llm): llm.complete("3")
    @pytest.fixture(scope="module")
    def topic(): return Model().complete("topic")
    def test_last(llm, topic): llm.complete("4")
"""


@pytest.fixture
def recorded(project):
    project.tests(SUITE)
    project.tests("def test_other(llm): llm.complete('5')", "test_other.py")
    project.run().assert_outcomes(passed=6)
    return project.snapshot()


@pytest.mark.parametrize("mode", ["auto", "record"])
@pytest.mark.parametrize(
    "selection",
    [
        ["-k", "first"],
        ["-x"],
        ["--lf"],
        ["--deselect", "test_it.py::test_cases[1]"],
        ["test_it.py::test_cases[2]"],
        ["test_it.py::TestGroup"],
        ["--ignore", "test_it.py"],
        ["-m", "not llm"],
    ],
    ids=" ".join,
)
def test_selecting_tests_loses_no_recording(project, recorded, monkeypatch, selection, mode):
    monkeypatch.setenv("BREAK", "1")
    project.run()
    project.run("--llm-prune", f"--llm-mode={mode}", *selection)
    assert project.snapshot().keys() == recorded.keys()
    monkeypatch.delenv("BREAK")
    project.replay().assert_outcomes(passed=6)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("def test_first", "pytest.importorskip('absent_module')\ndef test_first"),
        ("def test_first", "pytestmark = pytest.mark.skip\ndef test_first"),
        ("def test_first", "import absent_module\ndef test_first"),
        ("def test_first", "if False:\n  def test_first"),
        ("[1, 2]", "[]"),
        ('"n", [1, 2]', '"typo", [1, 2]'),
    ],
    ids=["skipped at import", "marked skip", "collection error", "defined elsewhere", "no cases here", "bad cases"],
)
def test_a_test_that_may_still_exist_keeps_its_recording(project, recorded, old, new):
    project.edit(old, new)
    project.run("--llm-prune", "--continue-on-collection-errors")
    assert project.snapshot() == recorded


@pytest.mark.parametrize("flags", [[], ["-n", "2"], ["-k", "last"]], ids=" ".join)
def test_only_prune_deletes_what_is_gone(project, recorded, flags):
    project.edit("[1, 2]", "[1]")
    project.edit("def test_inner", "def helper")
    (project.path / "test_other.py").unlink()
    foreign = project.write(".trialrun/cassettes/test_it/notes.json", "{}")
    project.run()
    assert len(project.cassettes) == len(recorded) + 1
    result = project.run("--llm-prune", *flags)
    gone = sorted(path.name.rpartition("-")[0] for path in recorded if not path.exists())
    assert gone == ["TestGroup-test_inner", "test_cases-2", "test_other"]
    assert result.text.count("Pruned .trialrun") == 3
    assert foreign.exists()


def test_a_borrowed_cassette_is_kept(project):
    project.tests("def test_old(llm): llm.complete('hi')")
    project.run()
    project.edit("test_old", "test_new")
    assert "Borrowed the cassette" in project.replay("--llm-prune", fresh_process=True).text
    assert len(project.cassettes) == 1


# What pytest-repeat does to ids.
REPEAT = """
    import pytest
    def pytest_addoption(parser): parser.addoption("--count", type=int, default=1)
    @pytest.fixture
    def __pytest_repeat_step_number(): pass
    @pytest.hookimpl(trylast=True)
    def pytest_generate_tests(metafunc):
        if (count := metafunc.config.option.count) > 1:
            metafunc.fixturenames.append(name := "__pytest_repeat_step_number")
            metafunc.parametrize(name, range(count), indirect=True, ids=lambda step: f"{step + 1}-{count}")
"""


def stored(project):
    return {path: path.read_bytes() for path in project.path.glob(".trialrun/[cg]*/**/*.*")}


def test_repeated_and_usual_runs_keep_each_others_files(project):
    project.write("conftest.py", REPEAT)
    project.tests(SUITE)
    counts = ["--count=1", "--count=2", "--count=3"]
    for count in counts:
        project.run("--llm-bless", count)
    before = stored(project)
    for count in counts:
        assert "Found nothing to prune" in project.replay("--llm-prune", count).text
    assert stored(project) == before
    project.edit("[1, 2]", "[1]")
    assert project.replay("--llm-prune").text.count("Pruned .trialrun") == 1 + 2 + 3


@pytest.fixture
def renamed(project):
    project.tests("@pytest.mark.parametrize('n', range(6))\ndef test_old(llm, n): llm.complete(str(n) * 2000)")
    project.run("--llm-bless")
    project.edit("test_old", "test_new")


def test_what_any_worker_borrows_is_kept_with_its_baseline(project, renamed):
    before = stored(project)
    project.replay("--llm-prune", "-n", "2").assert_outcomes(passed=6)
    assert stored(project) == before


def test_no_worker_prunes_what_another_has_yet_to_move(project, renamed):
    project.run("--llm-prune", "-n", "2").assert_outcomes(passed=6)
    assert project.requests == 0
    assert "0 of 6 tests changed" in project.replay().text


def test_a_shard_leaves_what_a_renamed_test_of_another_shard_needs(project, renamed):
    assert (
        "No cassette or baseline was pruned: test_it.py::test_new["
        in project.run("--llm-prune", "--llm-shard=1/2").text
    )
    project.run("--llm-prune", "--llm-shard=2/2")
    assert project.requests == 0
    assert "0 of 6 tests changed" in project.replay().text


@pytest.mark.parametrize(
    ("old", "new", "flags"),
    [
        ("def test_new", "@pytest.mark.skip\ndef test_new", []),
        ("def test_new", "@pytest.mark.skip\ndef test_new", ["-n", "2"]),
        ("llm.complete", "llm.typo", []),
        ("", "", ["--count=2"]),
    ],
    ids=["skipped", "skipped by workers", "fails before its request", "repeated"],
)
def test_a_renamed_test_that_made_no_claim_keeps_its_files(project, renamed, old, new, flags):
    project.write("conftest.py", REPEAT)
    before = stored(project)
    project.edit(old, new)
    assert "may belong to a renamed test in test_it.py" in project.run("--llm-prune", *flags).text
    assert before.items() <= stored(project).items()


@pytest.mark.parametrize(
    ("line", "flags"),
    [("import absent_module", []), ("pytest.importorskip('absent_module')", []), ("", ["test_other.py"])],
    ids=["collection error", "skipped at import", "not selected"],
)
def test_a_moved_module_that_was_not_collected_keeps_its_files(project, recorded, line, flags):
    project.run("--llm-bless")
    before = stored(project)
    project.edit("def test_first", f"{line}\ndef test_first")
    project.write("moved/test_moved.py", (project.path / "test_it.py").read_text())
    (project.path / "test_it.py").unlink()
    assert "may belong to a renamed test in moved" in project.run("--llm-prune", *flags).text
    assert stored(project) == before


def test_a_skipped_test_holds_back_no_files_of_other_modules(project, recorded):
    project.edit("def test_first", "@pytest.mark.skip\ndef test_later(llm): pass\ndef test_first")
    (project.path / "test_other.py").unlink()
    assert project.run("--llm-prune").text.count("Pruned .trialrun") == 1


@pytest.fixture
def with_pieces(project):
    project.tests("def test_a(llm): llm.complete('a ' * 600)\ndef test_b(llm): llm.complete('b ' * 600)")
    project.run()
    project.edit("def test_b", "def helper")
    return project.path / ".trialrun/cassettes/by-content"


@pytest.mark.parametrize("flags", [[], ["-n", "2"]], ids=" ".join)
def test_unused_shared_content_is_pruned(project, with_pieces, flags):
    project.write(".trialrun/cassettes/by-content/notes.txt", "mine")
    assert "Pruned 1 unused file from .trialrun" in project.replay("--llm-prune", *flags).text
    assert sorted(path.read_text().strip('[]"\n ')[0] for path in with_pieces.iterdir()) == ["a", "m"]


def test_no_shared_content_is_pruned_while_a_cassette_cannot_be_read(project, with_pieces):
    project.cassettes[1].write_text("{")
    result = project.replay("--llm-prune")
    assert (result.ret, len(list(with_pieces.iterdir()))) == (4, 2)
    assert re.search(r"Could not prune shared content.*test_b-\w+\.json", result.text)


def test_a_module_may_be_named_like_the_folder_of_shared_content(project):
    project.tests("def test_a(llm): llm.complete('a ' * 600)", "by-content.py")
    project.run("by-content.py", "--llm-prune")
    assert "Found nothing to prune" in project.replay("by-content.py", "--llm-prune").text
    (project.path / "by-content.py").unlink()
    project.run("--llm-prune")
    assert stored(project) == {}


def test_a_killed_runs_log_keeps_its_content_and_goes_with_its_test(project):
    project.tests("def test_it(llm):\n    llm.complete('a'), llm.complete('b ' * 600), os._exit(1)")
    project.run(fresh_process=True)
    before = stored(project)
    assert sorted(path.suffix for path in before) == [".json", ".jsonl", ".lines"]
    project.replay("--llm-prune", "-k", "nothing")
    assert stored(project) == before
    project.tests("def test_other(): pass")
    project.replay("--llm-prune")
    assert stored(project) == {}
