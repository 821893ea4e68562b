import json

import pytest
from support.provider import fault

ONE_TEST = """
    SYSTEM = "You are a support agent.\\nAnswer in one sentence.\\nBe kind."
    def test_reply(llm):
        assert llm.complete("Hello", system=SYSTEM).startswith("echo")
"""


def test_records_once_then_replays_with_no_key(project, forget_keys):
    project.tests(ONE_TEST)
    project.run().assert_outcomes(passed=1)
    assert project.requests == 1
    recorded = project.snapshot()
    forget_keys()
    project.run().assert_outcomes(passed=1)
    assert project.requests == 0
    project.replay().assert_outcomes(passed=1)
    assert project.snapshot() == recorded


def test_a_prompt_edit_misses_with_a_diff_and_the_command_that_fixes_it(project):
    project.tests(ONE_TEST)
    project.run()
    recorded = project.snapshot()
    project.edit("one sentence", "two sentences")
    result = project.replay()
    result.assert_outcomes(errors=1)
    assert result.ret == 1
    result.stdout.fnmatch_lines(
        [
            "E*trialrun.CassetteMiss: test_reply sent a request that isn't recorded*",
            "E*The nearest recording differs in the system prompt:",
            "E*  - Answer in one sentence.",
            "E*  + Answer in two sentences.",
            "E*Record it with: pytest test_it.py::test_reply --llm-mode=auto",
        ],
        consecutive=True,
    )
    assert "src/trialrun" not in result.text
    assert project.snapshot() == recorded


def test_a_prompt_edit_is_a_line_diff_in_the_file_and_drops_the_stale_entry(project):
    project.tests(ONE_TEST)
    project.run()
    before = project.cassettes[0].read_text().splitlines()
    project.edit("one sentence", "two sentences")
    project.run()
    added = [line.strip() for line in project.cassettes[0].read_text().splitlines() if line not in before]
    assert [line for line in added if not line.startswith(('"key"', '"ms"', '"id"', '"check"'))] == [
        '"Answer in two sentences.",'
    ]
    assert len(project.entries) == 1


@pytest.mark.parametrize(("value", "requests"), [("true", 0), ("1", 0), ("false", 1), ("", 1)])
def test_ci_makes_replay_the_default(project, monkeypatch, value, requests):
    monkeypatch.setenv("CI", value)
    project.tests(ONE_TEST)
    project.run()
    assert (project.requests, len(project.cassettes)) == (requests, requests)


def test_the_flag_beats_the_ini_key_which_beats_ci(project, monkeypatch):
    monkeypatch.setenv("CI", "true")
    project.ini(llm_mode="live")
    project.tests(ONE_TEST)
    project.run().assert_outcomes(passed=1)
    project.replay().assert_outcomes(errors=1)


def test_record_mode_replaces_the_recording(project, provider):
    project.tests(ONE_TEST)
    project.run()
    provider.script("echo, renewed")
    project.run("--llm-mode=record")
    assert project.requests == 1
    (entry,) = project.entries
    assert "renewed" in json.dumps(entry)


def test_record_mode_keeps_the_old_recording_when_the_call_fails(project, provider):
    project.tests(ONE_TEST)
    project.run()
    recorded = project.snapshot()
    provider.default = fault(400)
    project.run("--llm-mode=record").assert_outcomes(errors=1)
    assert project.snapshot() == recorded


@pytest.mark.parametrize("flag", ["--llm-mode=live", "--no-cassette"])
def test_live_mode_neither_reads_nor_writes(project, provider, flag):
    project.tests(ONE_TEST)
    project.run()
    recorded = project.snapshot()
    provider.script("something else")
    project.run(flag).assert_outcomes(failed=1)
    assert project.snapshot() == recorded


def test_another_plugin_keeps_its_no_cassette_flag(project):
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--no-cassette', action='store_true')")
    project.tests(ONE_TEST + "    def test_theirs(request): assert request.config.option.no_cassette")
    project.run("--no-cassette").assert_outcomes(passed=2)
    assert len(project.cassettes) == 1


def test_the_working_directory_does_not_matter(project, monkeypatch):
    project.tests(ONE_TEST, "tests/test_it.py")
    project.run()
    assert project.cassettes[0].parent == project.path / "tests/.trialrun/cassettes/test_it"
    monkeypatch.chdir(project.path / "tests")
    project.replay().assert_outcomes(passed=1)
    project.replay("--rootdir=.").assert_outcomes(passed=1)


def test_repeats_never_share_an_answer(project, provider):
    provider.script("yes", "no", "yes", "no")
    project.tests("def test_it(llm): assert [llm.complete('?') for _ in range(4)] == ['yes', 'no', 'yes', 'no']")
    project.run().assert_outcomes(passed=1)
    assert project.requests == 4
    project.replay().assert_outcomes(passed=1)
    project.edit("range(4)", "range(5)")
    assert "recorded 4 times, but is now sent more often" in project.replay().text


def test_tests_never_share_an_answer(project):
    project.tests("def test_a(llm): llm.complete('?')\ndef test_b(llm): llm.complete('?')")
    project.run()
    assert project.requests == 2


def test_threads_get_their_own_answers_in_any_order(project):
    project.tests("""
        from concurrent.futures import ThreadPoolExecutor
        import openai
        @pytest.mark.llm
        def test_it(trace):
            client = openai.OpenAI()
            def ask(n):
                reply = client.chat.completions.create(model="m", messages=[{"role": "user", "content": f"q{n}"}])
                assert reply.choices[0].message.content == f"echo: q{n}"
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(ask, list(range(8))))
            assert len(trace.calls) == 8
    """)
    project.run().assert_outcomes(passed=1)
    project.edit("list(range(8))", "reversed(range(8))")
    project.replay().assert_outcomes(passed=1)


def test_a_paid_reply_survives_a_kill(project, monkeypatch):
    project.tests("""
        def test_it(llm):
            llm.complete("one"), llm.complete("two")
            if os.environ.get("DIE"):
                os._exit(9)
            llm.complete("three")
    """)
    monkeypatch.setenv("DIE", "1")
    assert project.run(fresh_process=True).ret == 9
    monkeypatch.delenv("DIE")
    project.run().assert_outcomes(passed=1)
    assert project.requests == 1


def test_nothing_is_dropped_by_a_test_that_stopped_early(project):
    project.tests("def test_it(llm):\n    llm.complete('one')\n    pass\n    llm.complete('two')")
    project.run()
    recorded = project.snapshot()
    for stop in ("assert False", "pytest.skip()", "pytest.xfail()"):
        project.edit("pass", stop)
        project.run()
        project.edit(stop, "pass")
    project.run("--setup-only")
    assert project.snapshot() == recorded


def test_another_model_leaves_the_first_ones_recordings_and_their_verdicts(project, provider):
    provider.default = lambda seen: "PASS" if seen.request.model == "judge" else seen.request.model
    project.ini(llm_judge="openai:judge")
    project.tests("def test_it(llm): assert judge(llm.complete('hi'), 'Is it fine?')")
    for model in ("openai:a", "openai:b"):
        project.run(f"--llm-model={model}").assert_outcomes(passed=1)
    for model in ("openai:a", "openai:b"):
        project.replay(f"--llm-model={model}").assert_outcomes(passed=1)
    assert "--llm-model=openai:c --llm-mode=auto" in project.replay("--llm-model=openai:c").text
