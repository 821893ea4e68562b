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
