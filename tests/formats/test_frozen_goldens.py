"""The keys that golden files gained after the first release. On a failure, fix the code, never the samples."""

from support.frozen import SAMPLES, lay_out

from trialrun._results.golden import is_conflicted, read_golden, update_golden


def test_baselines_of_followed_up_sets_swaps_and_reworded_judges_still_hold(project):
    lay_out(project, "golden-1-sets")
    golden = project.path / ".trialrun/golden/test_recorded.json"
    frozen = golden.read_bytes()
    swaps = ("--llm-swap=gpt-5=gpt-5", "--llm-swap=gpt-5=gpt-5-nano")
    assert "Since the baseline: 0 of 8 tests changed\n" in project.replay(*swaps).text
    golden.unlink()
    project.replay("--llm-bless", *swaps).assert_outcomes(passed=8)
    assert golden.read_bytes() == frozen


def test_an_unsettled_merge_stays_unsettled_and_is_written_back_byte_for_byte(tmp_path):
    sample = SAMPLES / "golden-1-conflicts.json"
    baselines = read_golden(sample)
    assert [name for name, each in baselines.items() if is_conflicted(each)] == ["test_changed", "test_deleted"]
    update_golden(tmp_path / "golden.json", baselines)
    assert (tmp_path / "golden.json").read_bytes() == sample.read_bytes()
