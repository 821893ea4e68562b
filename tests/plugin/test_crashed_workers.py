import pytest


def test_what_a_crashed_worker_spent_is_counted_once(project):
    project.tests("""
        @pytest.fixture(scope="module")
        def shared(): Model().complete("in a fixture")
        def test_before(llm, shared): llm.complete("before")
        def test_crash(llm):
            llm.complete("first")
            llm.complete("second")
            os._exit(1)
        def test_after(llm): llm.complete("after")
    """)
    assert project.run("-n", "1", "--llm-trace=trace.jsonl").ret == 1
    record = project.record
    each = record["tests"][0]["cost_usd"]
    assert (record["totals"]["live_calls"], project.requests, each > 0) == (5, 5, True)
    assert record["totals"]["spent_usd"] == pytest.approx(5 * each)
