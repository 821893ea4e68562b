import shutil
from types import SimpleNamespace

import execnet
import pytest

from trialrun import Usage
from trialrun._plugin.session.workers import Controller

SUITE = """
    @pytest.mark.llm(min_score=0.5)
    @pytest.mark.parametrize("n", range(8))
    def test_set(llm, n): assert llm.complete(str(n), max_tokens=100) != "echo: 0"
    def test_judged(llm): judge(llm.complete("hi"), "Fine?")
"""


@pytest.fixture
def hosts(project, tmp_path_factory):
    """Flags for workers that each have a copy of the project as it is now, less its dot-folders, as rsync makes."""

    def flags(count):
        copies = [tmp_path_factory.mktemp("host") / "copy" for _ in range(count)]
        for copy in copies:
            shutil.copytree(project.path, copy, ignore=shutil.ignore_patterns(".*", "runpytest-*"))
        return ["--dist=load", *(f"--tx=popen//chdir={copy}" for copy in copies)], copies

    return flags


def test_two_hosts_replay_and_gate_as_one_would(project, provider, hosts):
    provider.default = lambda seen: "PASS" if "Fine?" in str(seen.body) else f"echo: {seen.last_text}"
    project.tests(SUITE)
    project.run("--llm-bless")
    project.edit('judge(llm.complete("hi"), "Fine?")', "llm.complete('hi')")
    assert project.replay().ret == 1
    alone = project.record
    flags, copies = hosts(2)
    result = project.run("--llm-mode=replay", *flags)
    assert (result.ret, project.requests) == (1, 0)
    assert "A blessed PASS no longer holds" in result.text
    assert (project.record["totals"], project.record["gates"]) == (alone["totals"], alone["gates"])
    assert not any((copy / ".trialrun").exists() for copy in copies)


def test_a_host_is_sent_shared_content_and_a_killed_runs_log(project, hosts):
    project.tests("def test_it(llm): llm.complete('a ' * 600), llm.complete('b ' * 600), os._exit(1)")
    project.run(fresh_process=True)
    project.edit(", os._exit(1)", "")
    project.replay(*hosts(1)[0]).assert_outcomes(passed=1)


def test_two_hosts_keep_to_the_cap_and_bless_at_home(project, provider, hosts):
    provider.usage = Usage(1, 100)
    project.ini(llm_model="openai:m", llm_prices="m 0 1000")
    project.tests(SUITE)
    flags, copies = hosts(2)
    result = project.run("--llm-mode=live", "--llm-budget=0.5", "--llm-bless", "-k", "set", *flags)
    assert (result.ret, project.requests, project.record["totals"]["spent_usd"]) == (1, 5, 0.5)
    assert (project.path / ".trialrun/golden/test_it.json").exists()
    assert not any((copy / ".trialrun").exists() for copy in copies)


@pytest.mark.parametrize(
    ("flag", "said"),
    [
        ("--llm-mode=auto", "would stay there and be paid for again"),
        ("--llm-prune", "Prune without --tx"),
        ("--llm-trace=trace.jsonl", "Trace with -n"),
        ("--llm-mode=live", "test_only_there.py has no counterpart"),
    ],
)
def test_what_cannot_be_right_is_refused_before_any_call(project, hosts, flag, said):
    moved = project.tests(SUITE, "test_only_there.py")
    flags, _ = hosts(1)
    moved.unlink()
    result = project.run(flag, *flags)
    assert (result.ret, project.requests, result.text.count(said)) == (4, 0, 1)


def test_a_run_without_llm_tests_is_left_alone(project, hosts):
    project.tests("def test_plain(): pass")
    project.run(*hosts(1)[0]).assert_outcomes(passed=1)


def test_other_hosts_get_no_more_than_the_cap_even_when_one_is_replaced(request, tmp_path):
    specs = [execnet.XSpec("socket=127.0.0.1:1"), execnet.XSpec("popen//via=proxy")]
    config = SimpleNamespace(
        option=SimpleNamespace(llm_budget="1", llm_prune=False, llm_trace=None),
        rootpath=tmp_path,
        getoption=lambda name: None,
        add_cleanup=request.addfinalizer,
    )
    controller, inputs = Controller(config, specs), [{}, {}, {}]
    for spec, given in zip([*specs, specs[0]], inputs, strict=True):
        controller.pytest_configure_node(
            SimpleNamespace(gateway=SimpleNamespace(spec=spec), config=config, workerinput=given)
        )
    assert [given["trialrun_ledger"] for given in inputs] == [(1, 0.5, None), (1, 0.5, None), (1, 0, None)]
