def test_the_embedded_model_records_and_then_replays_without_loading(project, forget_keys, monkeypatch):
    forget_keys()
    project.ini(llm_model="local:HuggingFaceTB/SmolLM2-135M-Instruct")
    project.tests("""
        def test_it(llm):
            reply = llm.complete("What is the capital of France?", temperature=0, max_tokens=20)
            assert contains(reply, "Paris")
            assert reply.cost == 0 and reply.usage.output_tokens > 0
    """)
    project.run(fresh_process=True).assert_outcomes(passed=1)
    assert project.record["totals"]["live_calls"] == 1
    project.write("conftest.py", "import sys\nsys.modules['trialrun._models.local.engine'] = None")
    project.replay(fresh_process=True).assert_outcomes(passed=1)
