"""A test that crashes shows what the model had asked for."""


def test_a_crash_lists_the_last_tool_calls_with_no_secret(project):
    project.ini(llm_redact=r"card-\d+")
    project.tests("""
    from trialrun import ToolCall, mock_llm

    def loop(llm, turns):
        with mock_llm(lambda call: ToolCall("pay", {"to": "card-" + "4242"})):
            for _ in range(turns):
                llm.complete("Pay.")

    def test_loops(llm):
        loop(llm, 12)
        raise RecursionError("too many steps")

    def test_asserts(llm):
        loop(llm, 1)
        assert False
    """)
    result = project.run()
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["*- the last 10 tool calls -*", "3. pay(to='<<redacted*"], consecutive=True)
    assert (result.text.count("tool calls -"), result.text.count(". pay(to=")) == (1, 10)
    assert "card-4242" not in result.text
