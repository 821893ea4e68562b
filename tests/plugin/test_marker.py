import pytest

SHOW_MODEL = "def test_it(llm): llm.complete('hi')"


def models(project):
    return [seen.request.model for seen in project.provider.seen]


def test_the_default_model_is_the_flag_then_the_marker_then_ini_then_the_environment(project, monkeypatch):
    monkeypatch.setenv("TRIALRUN_MODEL", "openai:env")
    project.ini(llm_model="openai:ini")
    project.tests(f"@pytest.mark.llm(model='openai:marker')\n{SHOW_MODEL}")
    project.run("--llm-model=openai:flag")
    project.run()
    project.tests(SHOW_MODEL)
    project.run()
    project.ini(llm_model=None)
    project.run()
    assert models(project) == ["flag", "marker", "ini", "env"]


def test_markers_merge_nearest_first(project):
    project.tests("""
        pytestmark = pytest.mark.llm(model="openai:module")
        @pytest.mark.llm
        def test_a(llm): llm.complete("hi")
        @prompt_test(model="openai:class")
        class TestB:
            @prompt_test()
            def test_b(self): Model().complete("hi")
            @pytest.mark.llm(model=Model("openai:function", temperature=0.5))
            def test_c(self): Model(max_tokens=9).complete("hi")
    """)
    project.run().assert_outcomes(passed=3)
    assert models(project) == ["module", "class", "function"]
    assert project.provider.seen[-1].request.params == {"temperature": 0.5, "max_tokens": 9}


@pytest.mark.parametrize(
    ("marker", "message"),
    [
        ("modle='openai:x'", "no option 'modle'. Did you mean 'model'?"),
        ("temperature=0", "write llm(model=Model(temperature=...))"),
        ("'openai:x'", "takes keywords only"),
        ("model='gpt-5'", "'gpt-5' is not a model spec"),
        ("model='opnai:x'", "Did you mean 'openai'?"),
    ],
)
def test_a_bad_marker_is_a_usage_error(project, marker, message):
    project.tests(f"@pytest.mark.llm({marker})\n{SHOW_MODEL}")
    result = project.run()
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.text
    assert "test_it.py::test_it" in result.text


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"llm_mode": "replya"}, "llm_mode is 'replya'"),
        ({"llm_ignore": "(oops"}, "llm_ignore has a line that is not a regular expression: '(oops'"),
        ({"llm_prices": "m 1,5 2"}, "llm_prices has a line that is not a price: 'm 1,5 2'"),
        ({"llm_judge": "judge"}, "'judge' is not a model spec"),
    ],
)
def test_a_bad_setting_is_a_usage_error(project, setting, message):
    project.ini(**setting)
    project.tests(SHOW_MODEL)
    result = project.run()
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.text


def test_with_no_model_set_only_a_live_call_is_an_error(project):
    project.ini(llm_model=None)
    project.tests(f"""
        {SHOW_MODEL}
        def test_mocked(llm):
            with mock_llm("hello", "PASS", judges=True):
                assert judge(llm.complete("hi"), "Does it greet?")
    """)
    result = project.run()
    result.assert_outcomes(passed=1, errors=1)
    assert "No model is set" in result.text


def test_our_fixtures_imply_the_marker_and_namesakes_do_not(project):
    project.tests("""
        @pytest.fixture
        def agent(llm): return llm
        def test_indirect(agent): pass
        def test_trace(trace): pass
        @pytest.mark.parametrize("llm", ["a"])
        def test_parameter(llm): pass
        class TestOwn:
            @pytest.fixture
            def llm(self): return "theirs"
            def test_own(self, llm): pass
        class TestWrapped:
            @pytest.fixture
            def llm(self, llm): return llm
            def test_wrapped(self, llm): pass
    """)
    project.run("-m", "llm").assert_outcomes(passed=3, deselected=2)
    assert [test["id"].rpartition("_")[2] for test in project.record["tests"]] == ["indirect", "trace", "wrapped"]


def test_a_fixture_asked_for_too_late_says_so(project):
    project.tests("def test_it(request): request.getfixturevalue('llm')")
    assert "Add @pytest.mark.llm" in project.run().text


def test_an_unrelated_test_is_untouched(project, monkeypatch):
    monkeypatch.setenv("CI", "true")
    project.tests("def test_it(): assert Model().complete('hi') == 'echo: hi'")
    result = project.run()
    result.assert_outcomes(passed=1)
    assert not (project.path / ".trialrun").exists()
    assert "= trialrun =" not in result.text


def test_the_default_judge_is_the_default_model_with_a_warning(project, provider, monkeypatch):
    provider.default = "PASS"
    project.tests("def test_it(llm): assert judge('x', 'Is it fine?')")
    assert "grading its own replies" in project.run().text
    monkeypatch.setenv("TRIALRUN_JUDGE_MODEL", "openai:env")
    assert "grading its own" not in project.run().text
    project.run("--llm-judge=openai:flag")
    assert models(project) == ["gpt-5-mini", "env", "flag"]


def test_llm_is_a_model_for_other_hooks_and_follows_a_fixtures_variable(project):
    project.ini(llm_model=None)
    project.write(
        "conftest.py",
        """
        import pytest
        @pytest.hookimpl(wrapper=True, trylast=True)
        def pytest_runtest_setup(item):
            yield
            assert item.funcargs["llm"].complete
        """,
    )
    project.tests("""
        @pytest.fixture(autouse=True)
        def chosen(monkeypatch): monkeypatch.setenv("TRIALRUN_MODEL", "openai:chosen")
        def test_it(llm): assert llm.spec == "openai:chosen" and llm.complete("hi")
    """)
    project.run().assert_outcomes(passed=1)
