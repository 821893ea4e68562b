import pytest

PLUGINS = pytest.mark.parametrize(
    ("plugins", "flags"),
    [((), ()), (("asyncio",), ("--asyncio-mode=strict",)), (("asyncio",), ("--asyncio-mode=auto",))],
    ids=["alone", "strict", "auto"],
)


@PLUGINS
def test_an_async_test_really_runs(project, plugins, flags):
    project.tests("""
        @pytest.fixture
        async def greeting():
            yield "hi"
        @pytest.mark.llm
        async def test_fails(): assert False
        async def test_passes(llm, greeting, trace):
            assert await llm.acomplete(greeting) == trace.final_text == "echo: hi"
    """)
    project.run(*flags, plugins=plugins).assert_outcomes(passed=1, failed=1)
    project.replay(*flags, plugins=plugins).assert_outcomes(passed=1, failed=1)


def test_tests_that_other_plugins_claim_stay_theirs(project):
    project.tests("""
        import asyncio, sniffio
        loops = []
        @pytest.fixture
        def anyio_backend(): return "trio"
        @pytest.mark.anyio
        async def test_trio(llm):
            assert sniffio.current_async_library() == "trio"
            assert await llm.acomplete("hi") == "echo: hi"
        @pytest.mark.asyncio
        @pytest.mark.parametrize("n", [1, 2])
        async def test_own_loop(llm, n):
            await llm.acomplete("hi")
            assert asyncio.get_running_loop() not in loops
            loops.append(asyncio.get_running_loop())
    """)
    project.run(plugins=("asyncio",), fresh_process=True).assert_outcomes(passed=3)


def test_two_async_tests_share_one_sdk_client(project):
    project.tests("""
        import openai
        client = openai.AsyncOpenAI()
        @pytest.mark.llm
        @pytest.mark.parametrize("n", range(2))
        async def test_it(n):
            await client.chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}])
    """)
    project.run().assert_outcomes(passed=2)
    assert project.record["totals"]["live_calls"] == project.requests == 2


def test_sync_calls_work_inside_an_async_test_without_a_warning(project, provider):
    provider.script("hello", "PASS")
    project.tests("async def test_it(llm): assert judge(llm.complete('hi'), 'Does it greet?', model='openai:j')")
    project.run("-Werror").assert_outcomes(passed=1, warnings=0)


def test_async_fixtures_of_every_scope_share_the_tests_loop(project):
    project.tests("""
        import asyncio, contextvars, anyio
        user = contextvars.ContextVar("user", default=None)
        @pytest.fixture(scope="module")
        async def loop():
            async with anyio.create_task_group():
                yield asyncio.get_running_loop()
            await Model().acomplete("closing")
        class TestIt:
            @pytest.fixture
            async def signed_in(self):
                self.name = "ada"
                user.set("ada")
            @pytest.mark.llm
            async def test_it(self, loop, signed_in):
                assert asyncio.get_running_loop() is loop
                assert user.get() == self.name
        def test_sync(llm, loop): assert user.get() is None
    """)
    project.run().assert_outcomes(passed=2)
    assert [path.name.split("-")[:2] for path in project.cassettes] == [["fixture", "loop"]]


def test_a_failing_async_fixture_is_reported(project):
    project.tests("""
        @pytest.fixture
        async def early():
            raise KeyError("early")
            yield
        @pytest.fixture
        async def late():
            yield
            raise KeyError("late")
        async def test_early(llm, early): pass
        async def test_late(llm, late): pass
    """)
    result = project.run()
    result.assert_outcomes(errors=2, passed=1)
    assert "KeyError: 'early'" in result.text
    assert "KeyError: 'late'" in result.text


def test_concurrent_calls_overlap(project, provider):
    import threading

    together = threading.Barrier(8, timeout=20)
    provider.default = lambda seen: (together.wait(), seen.last_text)[1]
    project.tests("""
        import asyncio
        async def test_it(llm):
            assert await asyncio.gather(*(llm.acomplete(str(n)) for n in range(8))) == list("01234567")
    """)
    project.run().assert_outcomes(passed=1)
    project.replay().assert_outcomes(passed=1)


@pytest.mark.parametrize(
    "call",
    ["llm.acomplete('hi')", "openai.AsyncOpenAI().chat.completions.create(model='m', messages=[{'role': 'user'}])"],
)
def test_a_swallowed_timeout_measured_nothing(project, provider, call):
    import threading

    release = threading.Event()
    provider.default = lambda seen: (release.wait(20), "late")[1]
    project.tests(f"""
        import asyncio, contextlib, openai
        async def test_it(llm):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for({call}, 1)
    """)
    result = project.run("--llm-mode=live", "--llm-strict")
    release.set()
    result.assert_outcomes(errors=1)
    assert "was cancelled and no other was answered" in result.text
