import json
import random

import pytest
from click.testing import CliRunner
from support.provider import fault
from support.records import result, run_of, trial

from trialrun._cli.main import main
from trialrun._report.terminal import problem_lines

SUITE = """
    @pytest.mark.llm(model=Model(retries=0), min_score=0.6)
    @pytest.mark.parametrize("version", "ab")
    @pytest.mark.parametrize("n", range(12))
    def test_set(llm, version, n): assert llm.complete(f"{version} {n}") == "yes"
    def test_unrelated(): pass
"""
SHARDS = ["1.json", "2.json", "3.json"]


def trialrun(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def run_shards(project, *flags):
    return [project.run(f"--llm-shard={n}/3", f"--llm-json={n}.json", *flags).ret for n in (1, 2, 3)]


def read(project, name):
    return json.loads((project.path / name).read_text(encoding="utf-8"))


@pytest.fixture
def suite(project, provider):
    provider.default = "yes"
    project.tests(SUITE)
    return project


def test_three_shards_merge_to_the_totals_and_gates_of_one_run(suite, provider):
    suite.run("--bless")
    provider.default = lambda seen: (
        "yes" if seen.last_text[0] == "a" or random.Random(seen.last_text).random() < 0.2 else "no"
    )
    suite.run("--llm-mode=record")
    assert suite.replay().ret == 1
    whole = suite.record
    assert run_shards(suite, "--llm-mode=replay") == [0, 0, 0]
    assert suite.replay("--llm-shard=2/3", "--llm-json=2.json", "-n", "2").ret == 0
    assert {gate["outcome"] for gate in suite.record["gates"]} == {"deferred"}
    assert all(0 < len(read(suite, name)["tests"]) < 24 for name in SHARDS)
    result = trialrun("report", *reversed(SHARDS), "--json=out/all.json", "--markdown=out/comment.md")
    merged = read(suite, "out/all.json")
    assert sorted(gate["outcome"] for gate in merged["gates"]) == ["failed", "failed", "passed", "passed"]
    for key in ("totals", "gates", "leaderboards", "exit_status"):
        assert merged[key] == whole[key]
    assert (result.exit_code, "::min_score[b] FAILED" in result.output) == (1, True)
    assert "2 gates failed" in (suite.path / "out/comment.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("redo", "files", "message"),
    [
        ([], SHARDS[:2], "Missing shard 3/3"),
        ([], [*SHARDS, "2.json"], "Shard 2/3 is a duplicate"),
        (["--llm-shard=3/4"], SHARDS, "one of 4"),
        (["--llm-shard=3/3", "-k", "not 11"], SHARDS, "did not divide the same tests"),
        (["--llm-shard=3/3", "--llm-mode=replay", "--llm-model=openai:other", "-x"], SHARDS, "3.json stopped before"),
        (["-q"], SHARDS, "3.json is a whole run"),
        ([], [*SHARDS, "--json=1.json"], "one of the records to read"),
    ],
)
def test_shards_that_do_not_make_a_whole_fail(suite, redo, files, message):
    run_shards(suite)
    if redo:
        suite.run("--llm-json=3.json", *redo)
    result = trialrun("report", *files)
    assert (result.exit_code, message in result.output) == (1, True)


def test_the_merged_exit_status_is_that_of_a_whole_run(suite, provider):
    assert (run_shards(suite), trialrun("report", *SHARDS).exit_code) == ([0, 0, 0], 0)
    provider.script(fault(503))
    run_shards(suite, "--llm-mode=live")
    assert trialrun("report", *SHARDS).exit_code == 75
    suite.edit("test_unrelated(): pass", "test_unrelated(): assert False")
    run_shards(suite)
    assert trialrun("report", *SHARDS).exit_code == 1


def test_shards_cannot_bless_a_red_set(suite, provider):
    provider.default = lambda seen: "yes" if seen.last_text.endswith("1") else "no"
    run_shards(suite, "--bless")
    assert not (suite.path / ".trialrun/golden/test_it.json").exists()
    assert "::min_score[a] FAILED" in trialrun("report", *SHARDS).output
    suite.run("--llm-shard=3/3", "--llm-json=3.json")
    assert "Only some shards ran with --llm-bless" in trialrun("report", *SHARDS).output


def test_an_empty_shard_passes_and_merges(project):
    project.tests("def test_it(llm): llm.complete('hi')")
    assert (run_shards(project), project.provider.seen[1:]) == ([0, 0, 0], [])
    assert "PASSED: 1 passed" in trialrun("report", *SHARDS).output


@pytest.mark.parametrize("shard", ["0/3", "4/3", "2", "a/b"])
def test_a_bad_shard_is_a_usage_error(project, shard):
    assert "must be I/N" in project.run(f"--llm-shard={shard}").text


def test_a_report_rebuilt_from_the_record_is_the_same(suite, provider):
    suite.ini(llm_ignore=r"day-\d+")
    suite.edit('== "yes"', "")
    provider.default = "day-1"
    suite.run("--bless")
    provider.default = "day-2"
    suite.run("--llm-mode=live", "--llm-json=run.json", "--llm-markdown=a.md", "--llm-csv=a.csv")
    assert trialrun("report", "run.json", "--markdown=b.md", "--csv=b.csv").exit_code == 0
    for suffix in ("md", "csv"):
        assert (suite.path / f"a.{suffix}").read_bytes() == (suite.path / f"b.{suffix}").read_bytes()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format": 1, "tot', "cut short"),
        ('{"format": 9}', "Upgrade trialrun"),
        ('{"format": 1, "entries": []}', "is not a run record"),
        ('{"format": 1, "totals": 1, "tests": [7], "gates": [], "exit_status": 0}', "missing or damaged"),
    ],
)
def test_a_file_that_is_no_record_is_named(project, content, message):
    project.write("run.json", content)
    result = trialrun("report", "run.json")
    assert (result.exit_code, message in result.output, "run.json" in result.output) == (1, True, True)


def test_two_runs_are_compared_on_the_tests_they_share(suite, provider):
    suite.run("--llm-json=a.json")
    provider.default = lambda seen: "yes" if seen.last_text[0] == "a" else "no"
    suite.run("--llm-json=b.json", "--llm-model=openai:gpt-5-nano", "-k", "not 11")
    result = trialrun("compare", "a.json", "b.json")
    assert result.exit_code == 0
    pytest.LineMatcher(result.output.splitlines()).fnmatch_lines(
        [
            "On the 22 tests that both runs measured:",
            "  pass rate or score (95%) *1.00 (0.85-1.00) *0.50 (*)",
            "  cost a trial *$0.000065 *$0.000013",
            "B is worse by 0.500 (standard error 0.109, p = 0.00098): beyond noise.",
            "From A to B, 11 of 22 tests changed:",
            "    worse: passed -> failed",
            "Measured only in A: 2 tests",
        ]
    )
    assert "They are level." in trialrun("compare", "a.json", "a.json").output


def test_a_failed_case_of_a_set_is_counted_as_pytest_counts_it():
    record = run_of(result("test_a", trial("failed"), outcome="skipped", xfailed=True), result("b", trial("skipped")))
    assert problem_lines(record)[-1] == "PASSED: 1 xfailed, 1 skipped"
