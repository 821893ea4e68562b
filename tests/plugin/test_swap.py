import json
import re
import shlex
import textwrap

import pytest
from support.command import trialrun
from support.provider import Raw, fault

SWAP = "--llm-swap=gpt-5=gpt-5-nano"
COMPARED = ("--llm-swap=gpt-5=gpt-5", SWAP)
APP = """
import openai
def ask(text="hi", model="gpt-5"):
    client, messages = openai.OpenAI(max_retries=0), [{"role": "user", "content": text}]
    return client.chat.completions.create(model=model, messages=messages).choices[0].message.content
pytestmark = pytest.mark.llm
"""


@pytest.fixture
def app(project, provider):
    """Writes tests for an app that names its model, and whose replies name the model that wrote them."""
    provider.default = lambda seen: "PASS" if "<criterion>" in seen.last_text else seen.request.model
    return lambda source="def test_it(): ask()": project.tests(APP + textwrap.dedent(source))


def asked(project):
    return [seen.request.model for seen in project.provider.seen[len(project.provider.seen) - project.requests :]]


def standings(project):
    (board,) = project.record["leaderboards"]
    return [(*row["variant"].values(), row["pass_rate"]) for row in board["rows"]]


def baselines(project):
    stored = json.loads((project.path / ".trialrun/golden/test_it.json").read_text(encoding="utf-8"))
    return {name: baseline["reply"] for name, baseline in stored["tests"].items()}


def test_the_apps_requests_are_swapped_and_priced_as_the_new_models(project, app):
    app("""
        def test_it(trace):
            assert [ask(), ask(model="gpt-5-mini"), Model("openai:gpt-5").complete("yo")] == [NANO, "gpt-5-mini", NANO]
            assert Agent(model="openai:gpt-5").run("go").final_text == NANO
        NANO = "gpt-5-nano"
    """)
    for run in (project.run, project.replay):
        result = run(SWAP, "--llm-markdown=comment.md", "--llm-html=report.html")
        assert result.ret == 0
        assert "Swapped gpt-5 for gpt-5-nano in 3 requests." in result.outlines
    calls = project.record["tests"][0]["trials"][0]["calls"]
    assert [call.get("swapped_from") for call in calls] == ["gpt-5", None, "gpt-5", "gpt-5"]
    assert calls[0]["cost_usd"] == pytest.approx((100 * 0.05 + 20 * 0.40) / 1e6)
    assert "Swapped `gpt-5` for `gpt-5-nano` in 3 requests." in (project.path / "comment.md").read_text("utf-8")
    assert "Swapped gpt-5 for gpt-5-nano in 3 requests." in (project.path / "report.html").read_text("utf-8")


def test_the_recordings_replay_once_the_code_names_the_new_model(project, app):
    app()
    project.run(SWAP)
    project.edit('model="gpt-5"', 'model="gpt-5-nano"')
    assert project.replay().ret == 0


def test_a_run_without_the_flag_can_remove_a_swaps_recordings(project, app):
    app()
    project.run(*COMPARED)
    project.run("--llm-mode=record", "--llm-prune")
    assert [entry["request"]["model"] for entry in project.entries] == ["gpt-5"]


def test_a_case_that_breaks_on_the_new_model_is_named(project, app):
    app("""
        @pytest.mark.llm(runs="auto", min_score=0.5)
        @pytest.mark.parametrize("question", "abcd")
        def test_it(question): assert ask(question) == "gpt-5" or question != "c"
    """)
    project.run("--bless")
    assert project.run(*COMPARED).ret == 1
    broken = [case for gate in project.record["gates"] for case in gate.get("broken_cases") or ()]
    assert broken == ["test_it.py::test_it[c-gpt-5=gpt-5-nano]"]


def test_judges_and_simulated_users_keep_their_model(project, app):
    project.ini(llm_model="openai:gpt-5")
    app("""
        def test_it():
            assert judge(ask(), "Fine?")
            simulate(Agent(), goal="A refund.", max_turns=1)
    """)
    project.run(SWAP)
    calls = project.record["tests"][0]["trials"][0]["calls"]
    assert {(call["role"], call["model"]) for call in calls} == {
        ("subject", "gpt-5-nano"),
        ("judge", "gpt-5"),
        ("simulated_user", "gpt-5"),
    }


def test_swaps_do_not_cascade(project, app):
    app("def test_it(): assert [ask(model=each) for each in 'abc'] == ['b', 'c', 'a']")
    assert project.run("--llm-swap=a=b", "--llm-swap=b=c", "--llm-swap=c=a").ret == 0


@pytest.mark.parametrize("flags", [[], ["-n", "2"], ["--llm-jobs=4"]])
def test_a_repeated_swap_is_a_leaderboard_whose_control_is_free(project, app, flags):
    app("""
        pytestmark = pytest.mark.llm(runs=2, pass_rate=0)
        @pytest.mark.parametrize("question", ["easy", "hard"])
        def test_it(question): assert ask(question) == "gpt-5" or question == "easy"
    """)
    project.run()
    result = project.run(*COMPARED, *flags)
    assert (result.ret, asked(project)) == (0, ["gpt-5-nano"] * 4)
    assert standings(project) == [("gpt-5", 1), ("gpt-5-nano", 0.5)]
    assert project.record["tests"][1]["id"] == "test_it.py::test_it[easy-gpt-5=gpt-5-nano]"
    assert len(project.cassettes) == 2
    result.stdout.fnmatch_lines(
        [
            "Leaderboard by swap of gpt-5, on 2 cases in test_it.py::test_it:",
            "Kept gpt-5, as the control, in 4 requests.",
            "Swapped gpt-5 for gpt-5-nano in 4 requests.",
        ]
    )
    assert [project.replay(*each).ret for each in ([], [SWAP], COMPARED)] == [0, 0, 0]


def test_several_repeated_swaps_are_compared_in_every_combination(project, app):
    app("def test_it(): assert [ask(model=each) for each in 'abc'] == ['x', 'b', 'z']")
    project.run(*(f"--llm-swap={each}" for each in ("a=a", "b=b", "c=z", "a=x", "b=y", "a=x")))
    assert project.record["leaderboards"][0]["varies"] == ["swap of a", "swap of b"]
    assert sorted(standings(project)) == [("a", "b", 0), ("a", "y", 0), ("x", "b", 1), ("x", "y", 0)]


def test_it_goes_with_compared_models(project, app):
    app("def test_it(llm): llm.complete('hi'); ask()")
    models = ("--llm-model=openai:gpt-5", "--llm-model=openai:gpt-5-mini")
    result = project.run(*models, *COMPARED, "--llm-strict", "--bless")
    assert (result.ret, len(standings(project)), len(project.cassettes)) == (0, 4, 1)
    assert sorted(baselines(project)) == [
        "test_it @ openai:gpt-5",
        "test_it @ openai:gpt-5 gpt-5=gpt-5-nano",
        "test_it @ openai:gpt-5-mini",
        "test_it @ openai:gpt-5-mini gpt-5=gpt-5-nano",
    ]


def test_neither_kind_of_run_drops_the_others_recordings(project, app):
    """The app also calls the new model by itself."""
    app("def test_it(): ask(ask(ask(model='gpt-5-nano')), model='gpt-5-nano')")
    for flags in ([], [SWAP], [], [SWAP], ["--llm-prune"], [SWAP, "--llm-prune"]):
        project.run(*flags).assert_outcomes(passed=1)
    assert len(project.provider.seen) == len(project.entries) == 5


def test_a_swap_tidies_its_own_recordings(project, app):
    app()
    project.run()
    project.run(SWAP)
    project.edit('text="hi"', 'text="hello"')
    project.run(SWAP)
    assert sorted(entry["request"]["model"] for entry in project.entries) == ["gpt-5", "gpt-5-nano"]


def test_record_mode_renews_only_what_follows_a_swap(project, app, provider):
    app("def test_it(): ask(ask(ask(model='router')), model='checker')")
    provider.default = lambda seen: f"reply {len(provider.seen)}"
    project.run()
    for _ in range(2):
        project.run(*COMPARED, "--llm-mode=record", "--llm-prune")
        assert asked(project) == ["gpt-5-nano", "checker"]
    assert [project.replay(*each).ret for each in ([], COMPARED)] == [0, 0]


def test_each_swap_has_a_conversation_of_its_own(project, app, provider):
    app("""
        def test_it():
            client = openai.OpenAI()
            client.responses.create(model="gpt-5", input="hi", conversation=client.conversations.create().id)
    """)
    provider.default = lambda seen: "Hi." if seen.request else Raw({"id": f"conv_00{len(provider.seen)}"})
    project.ini(llm_model=None, llm_record_urls="/conversations")
    assert [project.run(*each).ret for each in ([], COMPARED)] == [0, 0]
    assert [seen.body.get("conversation") for seen in provider.seen] == [None, "conv_001", None, "conv_003"]
    assert project.replay(*COMPARED).ret == 0


def test_a_swap_is_held_to_the_usual_baseline_until_it_has_its_own(project, app, provider):
    app("def test_it(): judge(ask(), 'Fine?')")
    provider.script("old", "PASS", "new", "FAIL")
    project.run("--bless")
    assert "A blessed PASS no longer holds" in project.run(SWAP).text
    project.replay(SWAP, "--bless")
    assert baselines(project) == {"test_it": ["old"], "test_it @ gpt-5=gpt-5-nano": ["new"]}
    assert [project.replay(*each).ret for each in (["--llm-prune"], [*COMPARED, "--bless"], [SWAP])] == [0, 0, 0]
    assert len(baselines(project)) == 2


@pytest.mark.parametrize("flags", [[SWAP], COMPARED])
def test_a_miss_says_how_to_record_the_swap(project, app, flags):
    app()
    project.run()
    result = project.replay(*flags)
    assert "matched no request" not in result.text
    command = shlex.split(re.search(r"pytest .*--llm-mode=auto", result.text)[0])
    assert project.run(*command[1:]).ret == 0
    assert project.replay(*flags).ret == 0


@pytest.mark.parametrize("flags", [[], ["-n", "2"]])
def test_a_swap_that_matches_nothing_is_an_error(project, app, flags):
    app("def test_it(): ask(); ask('again')\ndef test_other(): ask(model='small')")
    result = project.run("--llm-swap=small=tiny", "--llm-swap=gpt5=gpt-5-nano", "--junitxml=junit.xml", *flags)
    result.assert_outcomes(passed=2, failed=1)
    assert (result.ret, project.record["exit_status"], project.junit()["--llm-swap"]) == (1, 1, ["failure"])
    assert [line for line in result.outlines if "Error" in line or "Swapped" in line] == [
        "Swapped small for tiny in 1 request.",
        "Error: --llm-swap matched no request for gpt5. The app asked for gpt-5 and small. Did you mean gpt-5?",
    ]


@pytest.mark.parametrize(
    ("source", "old", "said"),
    [
        ("def test_it(): judge(ask(), 'Fine?')", "gpt-5-mini", "Judges and simulated users are not swapped."),
        ("def test_it():\n    with mock_llm('hi'): ask()", "gpt-5", "Mocked calls are not swapped."),
        ("def test_it(): ask(); ask(model='openai/gpt-4')", "openai/gpt-5", "Did you mean gpt-5?"),
        ("del pytestmark\ndef test_it(): pass", "gpt-5", "No llm test made a request of its own."),
    ],
)
def test_it_says_why_nothing_matched(project, app, source, old, said):
    app(source)
    result = project.run(f"--llm-swap={old}=other")
    assert (result.ret, said in result.text) == (1, True)


def test_what_matched_nothing_is_neither_ranked_nor_blessed(project, app):
    app()
    result = project.run("--llm-swap=gpt5=gpt5", "--llm-swap=gpt5=gpt-5-nano", "--bless")
    assert (result.ret, standings(project), result.text.count("Error: ")) == (1, [], 1)
    assert "Not ranked, as its model was never called: swap of gpt5=gpt-5-nano" in result.text
    assert "Blessed 0 tests" in result.text
    assert "Blessed 0 tests" in project.run("--llm-swap=gpt5=gpt-5-nano", "--bless").text


@pytest.mark.parametrize("flags", [["--collect-only"], ["--setup-only"], ["-k", "nano"]])
def test_what_was_not_run_is_no_error(project, app, flags):
    app()
    result = project.run(*COMPARED, *flags)
    assert (result.ret, "Error" in result.text) == (0, False)


@pytest.mark.parametrize(("old", "status"), [("small", 0), ("smal", 1)])
def test_shards_leave_it_to_their_report_whether_a_swap_matched(project, app, old, status):
    app("""
        @pytest.mark.parametrize("model", ["small", *"abcde"])
        def test_it(model): ask(model=model)
    """)
    results = [project.run(f"--llm-swap={old}=tiny", f"--llm-shard={n}/2", f"--llm-json={n}.json") for n in (1, 2)]
    assert [result.ret for result in results] == [0, 0]
    assert any("matched no request here" in result.text for result in results)
    report = trialrun("report", "1.json", "2.json")
    assert report.exit_code == status
    assert ("Did you mean small?" if status else "Swapped small for tiny in 1 request.") in report.output
    project.run("--llm-shard=2/2", "--llm-json=2.json")
    assert "different --llm-swap flags" in trialrun("report", "1.json", "2.json").output


def test_tests_with_no_use_for_the_model_keep_their_gates_and_stay_out_of_the_ranking(project, app):
    app("""
        def test_it(): assert ask() == "gpt-5"
        @pytest.mark.llm(min_score=1)
        def test_other(): ask(model="small")
    """)
    project.run(*COMPARED, "--bless")
    assert asked(project) == ["gpt-5", "gpt-5-nano", "small"]
    assert standings(project) == [("gpt-5", 1), ("gpt-5-nano", 0)]
    assert project.record["leaderboards"][0]["functions"] == ["test_it.py::test_it"]
    assert [gate["outcome"] for gate in project.record["gates"]] == ["passed", "passed"]
    assert list(baselines(project)) == ["test_it"]


SHARED = {
    "fixture": "@pytest.fixture(scope='module')\ndef reply(): return ask()",
    "named": "@pytest.fixture\ndef reply():\n    with cassette('greeting'): return ask()",
}


@pytest.mark.parametrize("source", SHARED.values(), ids=SHARED)
def test_a_shared_call_is_swapped_but_cannot_be_compared(project, app, source):
    app(f"{source}\ndef test_it(reply): ask(reply)")
    project.replay(SWAP).stdout.fnmatch_lines([f"*pytest*{SWAP}*--llm-mode=auto*"])
    assert (project.run(SWAP).ret, asked(project)) == (0, ["gpt-5-nano"] * 2)
    result = project.run(*COMPARED)
    result.assert_outcomes(passed=1, errors=1)
    assert "asks gpt-5, and all variants share the reply, so this test cannot be run on gpt-5-nano" in result.text
    assert standings(project) == [("gpt-5", 1)]


def test_a_call_as_a_conftest_is_imported_is_swapped(project, app):
    project.write("conftest.py", "from trialrun import *\nwith cassette('x'): Model('openai:gpt-5').complete('hi')")
    app()
    assert (project.run(SWAP).ret, asked(project)) == (0, ["gpt-5-nano"] * 2)
    result = project.run(*COMPARED)
    assert "Not swapped, as all variants share them: the requests for gpt-5 of cassette x." in result.outlines


def test_queries_are_not_embedded_with_another_model_than_a_shared_index(project, app, provider):
    provider.default = "vector"
    app("""
        def embed(text): return openai.OpenAI(max_retries=0).embeddings.create(model="large", input=text)
        with cassette("index"): embed("the manual")
        def test_it(): embed("a query")
    """)
    result = project.run("--llm-swap=large=large", "--llm-swap=large=small")
    result.assert_outcomes(passed=1, errors=1)
    assert "embedded text with large, and all variants share the reply" in result.text
    assert (project.run("--llm-swap=large=small").ret, asked(project)) == (0, ["small"] * 2)


def test_a_variant_that_gets_its_rivals_reply_from_a_cache_is_an_error(project, app):
    app("""
        import functools
        remembered = functools.cache(ask)
        @pytest.mark.llm(min_score=1)
        def test_cached(): assert judge(remembered(), "Fine?")
        def test_fresh(): ask()
    """)
    result = project.run(*COMPARED)
    assert [gate["outcome"] for gate in project.record["gates"]] == ["passed", "failed"]
    assert project.record["leaderboards"][0]["shared_cases"] == 1
    assert "Error: gpt-5-nano was not called in test_it.py::test_cached, where another variant" in result.text
    project.edit("(min_score=1)", "")
    assert project.run(*COMPARED).ret == 1


def test_a_unittest_test_gets_the_first_swap_and_the_summary_says_so(project, app):
    app("import unittest\nclass TestIt(unittest.TestCase):\n    def test_it(self): ask()")
    result = project.run(*reversed(COMPARED))
    assert (result.ret, asked(project)) == (0, ["gpt-5-nano"])
    result.stdout.fnmatch_lines(["Not compared: 1 test that cannot be parametrized*only with gpt-5=gpt-5-nano."])


@pytest.mark.parametrize("refusal", [fault(404, code="model_not_found"), fault(400, "Unsupported parameter: top_p")])
@pytest.mark.parametrize("recovery", ["pass", "ask(model='spare')"])
def test_a_refusal_of_the_new_model_is_never_green(project, app, provider, refusal, recovery):
    app(f"def test_it():\n    try: ask()\n    except Exception: {recovery}")
    provider.script(refusal)
    result = project.run(SWAP)
    result.assert_outcomes(errors=1)
    assert "--llm-swap changed only the name: the address and parameters are those for gpt-5." in result.text
    assert ("The app fell back on spare" in result.text) == ("spare" in recovery)


def test_a_bad_value_stops_the_run_at_once(project, app):
    app()
    result = project.run("--llm-swap", "gpt-5")
    assert (result.ret, project.requests) == (4, 0)
    assert "ERROR: --llm-swap takes OLD=NEW, such as gpt-5.4=gpt-5.4-mini, but got 'gpt-5'." in result.errlines


def test_odd_names_go_into_ids_and_baselines(project, app):
    app("def test_it(): ask(model='org/m:8b')")
    flags = ("--llm-swap=org/m:8b=org/m:8b", r"--llm-swap=org/m:8b=é lr\=3[1m]")
    assert (project.run(*flags, "--bless").ret, asked(project)) == (0, ["org/m:8b", "é lr=3[1m]"])
    assert project.replay(*flags, "--llm-prune").ret == 0
    assert (len(project.cassettes), len(baselines(project))) == (1, 2)


def test_a_run_without_the_flag_loads_none_of_it(project, app):
    project.write("conftest.py", "import sys\ndef pytest_unconfigure(): print('LOADED', *sys.modules)")
    project.tests("@pytest.mark.llm(min_score=1)\ndef test_it(llm): llm.complete('hi')")
    loaded = project.run("--bless", fresh_process=True).text.split("LOADED")[1].split()
    assert "trialrun._results.uncalled" in loaded
    assert [name for name in loaded if re.match(r"trialrun.*(swap|renaming)", name)] == []
