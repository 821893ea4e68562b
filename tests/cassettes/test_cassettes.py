import gzip
import json
import re
import threading

import pytest
from support.provider import Raw, chat_chunk, event_stream, fault

from trialrun import ToolCall

POST = """
    import httpx, httpx2
    URL = os.environ["OPENAI_BASE_URL"]
    def body(text="hi", **more): return {"model": "m", "messages": [{"role": "user", "content": text}], **more}
"""
STREAMED = """
    import openai
    def ask(text):
        messages = [{"role": "user", "content": text}]
        stream = openai.OpenAI().chat.completions.create(model="m", messages=messages, stream=True)
        return "".join(chunk.choices[0].delta.content or "" for chunk in stream)
"""


def letter_by_letter(text):
    return event_stream(*(chat_chunk({"content": letter}) for letter in text), chat_chunk({}, "stop"), "[DONE]")


@pytest.mark.parametrize("library", ["httpx", "httpx2"])
@pytest.mark.parametrize("stream", [False, True])
def test_gzip_replays_the_same_text(project, provider, library, stream):
    provider.gzip, provider.default = True, "café"
    project.tests(f"""{POST}
    def test_it(trace):
        response = {library}.post(URL + "/chat/completions", json=body(stream={stream}))
        assert isinstance(response, {library}.Response) and "caf" in response.text
        assert trace.final_text == "café"
    """)
    project.run().assert_outcomes(passed=1)
    assert "café" in project.cassettes[0].read_text(encoding="utf-8")
    project.replay().assert_outcomes(passed=1)


def test_a_stream_is_passed_on_as_it_arrives(project, provider):
    first_seen = threading.Event()

    def chunks():
        first, *rest = letter_by_letter("ab").body
        yield first
        assert first_seen.wait(20)
        yield from rest

    provider.script(Raw(chunks(), headers={"content-type": "text/event-stream"}))
    provider.default = lambda seen: (first_seen.set(), Raw({}))[1]
    project.tests(f"""{POST}
    def test_it(trace):
        with httpx2.stream("POST", URL + "/chat/completions", json=body(stream=True)) as response:
            for line in response.iter_lines():
                if '"a"' in line:
                    httpx2.get(URL + "/got-the-first")
        assert trace.final_text == "ab"
    """)
    project.run().assert_outcomes(passed=1)


@pytest.mark.parametrize("content", [b"", gzip.compress(b"")], ids=["no bytes", "compressed"])
def test_an_empty_gzip_body_replays(project, provider, content):
    provider.script(Raw(content, headers={"content-encoding": "gzip"}))
    project.ini(llm_record_urls="/ping")
    project.tests(f"{POST}\n    def test_it(trace): assert httpx.get(URL + '/ping').content == b''")
    project.run().assert_outcomes(passed=1)
    project.replay().assert_outcomes(passed=1)


def test_listed_urls_are_recorded_and_other_traffic_passes(project, provider):
    provider.default = lambda seen: {
        "/v1/search": Raw({"hits": [seen.path[-1]]}),
        "/v1/search/absent": Raw({}, 404),
        "/v1/search/image": Raw(b"\xff\x00\xfe", headers={"content-type": "image/png"}),
    }.get(seen.path.partition("?")[0], Raw({"ok": True}))
    project.ini(llm_record_urls=r"/search\b")
    project.tests(f"""{POST}
    def test_it(trace):
        assert [httpx.get(URL + "/search", params={{"q": q}}).json()["hits"] for q in "ab"] == [["a"], ["b"]]
        assert httpx.post(URL + "/search/absent", files={{"file": b"x"}}).status_code == 404
        assert httpx.get(URL + "/search/image").content == b"\\xff\\x00\\xfe"
        assert httpx.post(URL + "/health", json={{}}).json() == {{"ok": True}}
        assert trace.calls == []
    """)
    project.run().assert_outcomes(passed=1)
    project.run("--llm-mode=replay").assert_outcomes(passed=1)
    assert (project.requests, provider.seen[-1].path) == (1, "/v1/health")


def test_the_users_own_app_runs_on_replay_even_if_it_looks_like_a_provider(project):
    project.tests("""
        import fastapi, fastapi.testclient
        app = fastapi.FastAPI()
        @app.post("/v1/chat/completions")
        def chat(): return {"said": "app: " + Model().complete("inner")}
        def test_it(trace):
            reply = fastapi.testclient.TestClient(app).post("/v1/chat/completions", json={"model": "m", "messages": []})
            assert (reply.json(), len(trace.calls)) == ({"said": "app: echo: inner"}, 1)
    """)
    project.run(fresh_process=True).assert_outcomes(passed=1)
    project.edit('"app: " +', '"broken: " +')
    project.replay(fresh_process=True).assert_outcomes(failed=1)


def test_aliased_httpx_is_tapped_once(project):
    project.tests(f"""
    import httpx2; httpx2.alias_httpx()
    {POST}
    def test_it(trace):
        httpx.post(URL + "/chat/completions", json=body())
        assert len(trace.calls) == 1
    """)
    project.run(fresh_process=True).assert_outcomes(passed=1)


def test_no_credential_reaches_a_file(project, provider):
    secrets = ["hdr-0123456789", "qry-0123456789", "cookie-0123456789", "set-0123456789ab", "bdy-0123456789"]
    provider.headers = {"sEt-CoOkIe": f"session={secrets[3]}; Path=/"}
    provider.default = lambda seen: Raw({}) if "search" in seen.path else "you sent " + " ".join(secrets[:4])
    project.ini(llm_record_urls="/search")
    project.tests(f"""{POST}
    def test_it(trace):
        headers = {{"X-Api-Key": "{secrets[0]}", "Cookie": "a={secrets[2]}"}}
        options = dict(params={{"key": "{secrets[1]}"}}, headers=headers)
        httpx.post(URL + "/chat/completions", json=body("first"), **options)
        httpx.post(URL + "/search", json={{"api_key": "{secrets[4]}"}}, **options)
    """)
    for edit in ("second", "third"):
        project.run().assert_outcomes(passed=1)
        assert [secret for secret in secrets if secret in project.stored_text()] == []
        project.edit('body("', f'body("{edit}')


def test_a_key_that_an_error_repeats_is_not_shown(project, provider):
    provider.default = lambda seen: fault(401, f"Incorrect key: {seen.headers['authorization']}")
    project.tests("def test_it(llm): llm.complete('hi')")
    result = project.run()
    assert "Incorrect key: Bearer <<redacted>>" in result.text
    assert "secret-0123456789" not in result.text + project.stored_text()


def test_a_dummy_key_is_not_blanked_from_replies(project, provider):
    provider.default = "anything else?"
    project.tests("def test_it(llm): assert Model(api_key='anything').complete('hi') == 'anything else?'")
    project.run()
    project.replay().assert_outcomes(passed=1)


@pytest.mark.parametrize("spec", ["openai:m", "openai-responses:m", "anthropic:m", "gemini:m"])
def test_a_replayed_agent_uses_the_id_its_tool_has_just_minted(project, provider, spec):
    provider.default = lambda seen: ToolCall("pay", {"cart": seen.last_text.split()[-1]})
    project.tests("""
        import uuid
        def test_it(llm, trace):
            for cart in (str(uuid.uuid4()), f"cart_{uuid.uuid4().hex}"):
                llm.complete(f"Pay for {cart}")
                assert trace.called("pay", cart=cart)
    """)
    project.run(f"--llm-model={spec}").assert_outcomes(passed=1)
    project.replay(f"--llm-model={spec}").assert_outcomes(passed=1)


def test_an_id_from_an_earlier_request_and_split_across_chunks_is_restored(project, provider):
    provider.script("noted", lambda seen: letter_by_letter(provider.seen[0].last_text))
    project.tests(f"""{STREAMED}
    import uuid
    @pytest.mark.llm
    def test_it():
        cart = f"Cart {{uuid.uuid4()}}."
        ask(cart)
        assert ask("Which one?") == cart
    """)
    project.run().assert_outcomes(passed=1)
    project.replay().assert_outcomes(passed=1)


def test_ignored_text_gets_this_runs_value(project):
    project.tests("def test_it(llm): assert llm.complete(DAY := 'It is 2026-12-25.') == f'echo: {DAY}'")
    project.run()
    project.edit("2026-12-25", "2027-01-01")
    advice = re.search(r"If 2027-01-01 changes from run to run, .* llm_ignore .*\nE +(.*)", project.replay().text)
    assert "A request was paid for again" in project.run().text
    project.ini(llm_ignore=advice[1])
    assert "paid for again" not in project.run().text
    project.edit("2027-01-01", "2030-06-06")
    project.replay().assert_outcomes(passed=1)


def test_the_parts_of_an_iso_timestamp_are_restored(project):
    project.ini(llm_ignore="\\d{4}-\\d\\d-\\d\\d\n\\d\\d:\\d\\d:\\d\\d")
    project.tests("def test_it(llm): assert llm.complete(NOW := '2026-12-25T09:15:00Z') == f'echo: {NOW}'")
    project.run()
    project.edit("2026-12-25T09:15:00", "2027-01-09T17:30:00")
    project.replay().assert_outcomes(passed=1)


def test_a_miss_explains_its_placeholders(project):
    project.tests("def test_it(llm): llm.complete('From day-1 to day-2')")
    project.run()
    project.ini(llm_ignore=r"day-\d")
    project.run()
    project.edit("day-1", "day-2")
    assert "pin the clock in the test" in project.replay().text


def test_a_clock_that_ticks_between_two_times_changes_no_match(project, provider):
    provider.default = lambda seen: seen.last_text.split()[0]
    project.ini(llm_ignore=r"\d\d:\d\d:\d\d")
    project.tests("def test_it(llm): assert llm.complete(TIMES := '09:00:00 09:00:00') == TIMES[:8]")
    project.run()
    project.edit("09:00:00 09:00:00", "17:30:59 17:31:00")
    project.replay().assert_outcomes(passed=1)


def test_redacted_text_reaches_no_file_or_report_and_the_test_still_sees_it(project, provider):
    provider.default = lambda seen: letter_by_letter(f"Wrote to {seen.last_text} and bob@shop.test")
    project.ini(llm_redact=r"\w+@shop\.test")
    project.tests(f"""{STREAMED}
    ADA = "ada@" + "shop.test"
    @pytest.mark.llm
    def test_it():
        first = ask(ADA)
        assert first.startswith(f"Wrote to {{ADA}} and ")
        ask(first)
    def test_failure(llm):
        print(llm.complete(ADA))
        assert ADA == "someone else"
    """)
    for run in (project.run, project.replay):
        result = run("--junitxml=junit.xml", "-k", "test_it.py" if run == project.run else "not failure")
        assert result.parseoutcomes()["passed"] == 1
        everything = result.text + project.stored_text() + (project.path / "junit.xml").read_text()
        assert "@shop.test" not in everything
        assert '"content": "@"' not in everything


def test_redaction_covers_escapes_numbers_keys_and_test_ids(project, provider):
    arguments = json.dumps({"city": "Łódź"})
    call = {"id": "1", "function": {"name": "pay", "arguments": arguments}}
    provider.script(
        Raw({"choices": [{"message": {"tool_calls": [call]}}]}), ToolCall("pay", {"Łódź": 4111111111111111})
    )
    project.ini(llm_redact="Łódź\n4111\\d+")
    project.tests("""
        @pytest.mark.parametrize("card", [4111111111111111])
        def test_it(trace, card):
            Model("openai:m").complete("Łódź")
            Model("anthropic:m").complete(f"Łódź {card}")
            assert [call.args for call in trace.tool_calls] == [{"city": "Łódź"}, {"Łódź": card}]
    """)
    project.run().assert_outcomes(passed=1)
    project.replay().assert_outcomes(passed=1)
    assert [part for part in ("Łódź", "u0141", "41111") if part in project.stored_text()] == []


def test_a_leak_that_failed_live_does_not_pass_on_replay(project, provider):
    provider.default = "Try bob@shop.test"
    project.ini(llm_redact=r"\w+@shop\.test")
    project.tests("def test_it(llm): assert '@' not in llm.complete('Who else ordered?')")
    project.run().assert_outcomes(failed=1)
    project.replay().assert_outcomes(errors=1)


@pytest.mark.parametrize("mode", ["auto", "record", "replay"])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda text: text.replace('  "entries"', '<<<<<<< ours\n  "entries"'),
            "merge conflict",
        ),
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "", "cut short"),
        (lambda text: text.replace('"format": 2', '"format": 99'), "Upgrade trialrun"),
        (lambda text: text.replace('"request"', '"asked"'), "missing or damaged"),
        (lambda text: "[]", "no format number"),
    ],
)
def test_a_damaged_cassette_is_named_and_left_alone(project, damage, message, mode):
    project.tests("def test_it(llm): llm.complete('hi')")
    project.run()
    (path,) = project.cassettes
    path.write_text(damage(path.read_text()))
    damaged = project.snapshot()
    result = project.run(f"--llm-mode={mode}", "--llm-prune")
    result.assert_outcomes(errors=1)
    assert message in result.text
    assert path.name in result.text
    assert (project.snapshot(), project.requests) == (damaged, 0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_cassette_saved_on_windows_just_works(project, encoding):
    project.tests("def test_it(llm): assert llm.complete('a\\nb') == 'echo: a\\nb'")
    project.run()
    (path,) = project.cassettes
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    saved = project.snapshot()
    project.run().assert_outcomes(passed=1)
    assert (project.snapshot(), project.requests) == (saved, 0)


def test_any_text_survives_a_locale_that_is_not_utf8(project, monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    project.write("cases.csv", "id,town\nŁódź,Łódź ✓")
    project.write("prompts/Be.md", "Żółw")
    project.tests(r"""
        @cases("cases.csv")
        def test_it(llm, case):
            text, system = case["town"] + " \u2028 \ud83d \x00", load_system_prompts("prompts")["Be"]
            assert (llm.complete(text, system=system), system) == (f"echo: {text}", "Żółw")
    """)
    project.run("-n", "1", "--bless").assert_outcomes(passed=1)
    kinds = ("json", "html", "markdown", "csv", "trace")
    result = project.replay(*(f"--llm-{kind}=new/{kind}" for kind in kinds), fresh_process=True)
    assert (result.ret, "0 of 1 test changed" in result.text) == (0, True)
    written = {kind: (project.path / "new" / kind).read_text(encoding="utf-8") for kind in kinds}
    assert all(written.values())
    assert "Łódź ✓" in written["json"]
    assert "Łódź ✓" in (project.path / ".trialrun/golden/test_it.json").read_text(encoding="utf-8")


def test_credentials_for_other_services_are_not_stored_and_do_not_affect_the_match(project, monkeypatch):
    project.tests("""
        def test_it(llm):
            token = os.environ["TOKEN"]
            server = {"type": "mcp", "authorization": token, "headers": {"X-Team": token}}
            search = {"parameters": {"authentication": {"type": "api_key", "key": token}}}
            server["server_url"] = f"https://mcp.example.com/?team=a&shopApiKey={token}"
            other = {"type": "url", "url": f"https://ann:{token}@mcp.example.com/?api_key={token}"}
            llm.complete("hi", extra={"servers": [server, other], "data_sources": [search]})
    """)
    monkeypatch.setenv("TOKEN", "hunter-two")
    project.run().assert_outcomes(passed=1)
    assert "hunter-two" not in project.stored_text()
    monkeypatch.setenv("TOKEN", "rotated")
    project.replay().assert_outcomes(passed=1)
    project.edit("team=a", "team=b")
    project.replay().assert_outcomes(errors=1)


def test_a_leak_in_a_fixtures_reply_never_passes_on_replay(project, provider):
    project.ini(llm_redact=r"\w+@shop\.test")
    provider.default = "Write to ada@shop.test"
    project.tests("""
        @pytest.fixture(scope="module")
        def reply(): return Model().complete("who?")
        @pytest.mark.llm
        def test_it(reply): assert "@" not in reply
    """)
    project.run().assert_outcomes(failed=1)
    assert project.replay().ret == 1


def test_a_secret_is_not_shown_in_part_when_a_message_is_cut(project, provider):
    project.ini(llm_redact=r"card-\d{30}")
    provider.default = "x" * 470 + "card-" + "7" * 30 + " and so on, and so on"
    project.tests("def test_it(llm): llm.complete('hi', returns=int)")
    assert "card-7" not in project.run().text + project.stored_text()


@pytest.mark.parametrize("other", ["openai:judge", "openai-responses:first"])
def test_another_models_recordings_outlive_a_model_of_the_same_name(project, provider, other):
    provider.default = "PASS"
    project.tests("def test_it(llm): assert judge(llm.complete('hi'), 'Fine?', model='openai:judge')")
    for spec in (other, "openai:first"):
        project.run(f"--llm-model={spec}").assert_outcomes(passed=1)
    project.replay(f"--llm-model={other}").assert_outcomes(passed=1)


def test_overlapping_blocks_of_one_named_cassette_keep_every_reply(project):
    project.tests("""
        import asyncio
        async def one(llm, text):
            with cassette("shared"):
                return await llm.acomplete(text)
        async def test_it(llm):
            assert await asyncio.gather(*(one(llm, text) for text in "abcd")) == [f"echo: {text}" for text in "abcd"]
    """)
    project.run().assert_outcomes(passed=1)
    project.replay().assert_outcomes(passed=1)


def test_a_cost_that_is_no_number_is_damage(project):
    project.tests("def test_it(llm): llm.complete('hi')")
    project.run()
    project.edit('"cost_usd": ', '"cost_usd": "n/a", "was": ', project.cassettes[0])
    assert "cost_usd has the wrong type" in project.replay().text


def test_a_secret_after_an_escaped_line_break_is_blanked_and_restored(project):
    project.ini(llm_redact="\n".join([r"\b\d{3}-\d{4}\b", r"[\w.]+@shop\.test"]))
    project.tests(r"""
        import json
        def test_it(llm):
            text = json.dumps({"note": "phone:\n555-0142\tada@shop.test"})
            assert llm.complete(text) == f"echo: {text}"
    """)
    project.run().assert_outcomes(passed=1)
    project.replay().assert_outcomes(passed=1)
    sent = project.record["tests"][0]["trials"][0]["calls"][0]["messages"][0]["text"]
    assert sent == r'{"note": "phone:\n<<redacted>>\t<<redacted>>"}'
    assert "555-0142" not in project.stored_text()


def test_one_request_sent_twice_replays_both_answers_in_order(project, provider):
    provider.script("first", "second")
    project.tests("def test_it(llm): assert [llm.complete('hi'), llm.complete('hi')] == ['first', 'second']")
    project.run().assert_outcomes(passed=1)
    project.replay().assert_outcomes(passed=1)


@pytest.mark.parametrize("secret", ["ada@shop.test", "sk-openai-secret-0123456789"], ids=["pattern", "key"])
def test_a_secret_in_a_tools_result_or_a_judges_reason_reaches_no_file(project, provider, monkeypatch, secret):
    monkeypatch.setenv("SECRET", secret)
    project.ini(llm_redact=r"\w+@shop\.test", llm_judge="openai:judge")
    provider.script(ToolCall("look_up"), f"It is {secret}", {"reason": f"It names {secret}", "verdict": "PASS"})
    project.tests("""
        def look_up() -> str: return os.environ["SECRET"]
        @pytest.mark.llm
        def test_it(): assert judge(Agent(tools=[look_up]).run("Who is it?"), "Does it answer?")
    """)
    outputs = (f"--llm-{kind}=.trialrun/out/{kind}" for kind in ("json", "markdown", "csv", "trace"))
    project.run("--bless", *outputs).assert_outcomes(passed=1)
    assert secret in provider.seen[1].last_text
    assert "It names <<redacted" in project.stored_text()
    assert secret not in project.stored_text()
