"""The same test matches on any machine, and under settings that were added after it was recorded."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import upstream
from support.upstream import Upstream, call, cassette_at, reply

from trialrun import CassetteMiss, ToolCall
from trialrun._cassettes import placeholders
from trialrun._cassettes.folders import Folders
from trialrun._cassettes.keys import key_request
from trialrun._core import redaction
from trialrun._core.redaction import note_secrets
from trialrun._pipeline.wire import WireRequest
from trialrun._protocols.ollama import OllamaChat
from trialrun._protocols.routes import ANTHROPIC, GEMINI, OPENAI_CHAT, OPENAI_RESPONSES, Route
from trialrun._runtime.config import compile_patterns, split_params
from trialrun._runtime.context import configured
from trialrun._runtime.credentials import note_environment

LAPTOP = {"root": "/Users/ann/code/shop", "home": "/Users/ann", "has_settings": True}
RUNNER = {"root": "/home/runner/work/shop/shop", "home": "/home/runner", "has_settings": True}
DOCKER = {"root": "/app", "home": "/root", "has_settings": True}
UUID, OTHER_UUID = "7d444840-9dc0-11d1-b245-5ffdce74fad2", "16fd2706-8baf-433b-82eb-8c7fada847da"


def hidden(text, **machine):
    with configured(**machine):
        return key_request(upstream.request(text).route).request["messages"][0]["content"]


def ask(path, text, answer=None, *, body=None, **config):
    """Records `answer`, or with none replays."""
    with configured(chosen_mode="auto" if answer else "replay", **config), cassette_at(path):
        return call(Upstream(reply(answer)), upstream.request(text, body=body, is_own=True)).call.reply.text


def ignoring(*patterns):
    return {"ignore": compile_patterns("llm_ignore", patterns)}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "test_it" / "test_it.json"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Read /Users/ann/code/shop/data/a.txt.", "Read <<project>>/data/a.txt."),
        ("In /Users/ann/code/shop.", "In <<project>>."),
        ("/Users/ann/.config and file:///Users/ann/code/shop/a", "<<home>>/.config and file://<<project>>/a"),
        (r'{"out": "ok\n/Users/ann/code/shop"}', r'{"out": "ok\n<<project>>"}'),
        ("/Users/ann/code/shop-old /Users/ann/code/shop.git", "<<home>>/code/shop-old <<home>>/code/shop.git"),
        ("/Users/anna /backup/Users/ann https://x.test/Users/ann", None),
        ("/tmp/pytest-of-ann/pytest-12/test_it0/a", "<<tmp:1>>/a"),
        ("/private/var/folders/x1/ab_c/T/pytest-of-ann/pytest-3/popen-gw1/test_it_x_7/a1", "<<tmp:1>>/a1"),
        ("/tmp/pytest-of-a/pytest-1/in0 /tmp/pytest-of-a/pytest-1/out0/", "<<tmp:1>> <<tmp:2>>/"),
        ("/tmp/tmpk3_x9abc.txt /tmp/report.txt", "<<tmp:1>>.txt /tmp/report.txt"),
    ],
)
def test_what_is_taken_for_a_folder(text, expected):
    assert hidden(text, **LAPTOP) == (expected or text)


def test_a_basetemp_of_the_users_choice_and_a_workers_share_of_it():
    assert hidden("/scratch/run/popen-gw3/test_it0/a", basetemp="/scratch/run/popen-gw3", **LAPTOP) == "<<tmp:1>>/a"


def test_a_folder_with_a_space_and_an_accent_in_every_spelling():
    home = "/Users/José M"
    text = f"{home}/a {json.dumps(home)} file:///Users/Jos%C3%A9%20M/b"
    assert hidden(text, root="/srv/x", home=home) == '<<home>>/a "<<home>>" file://<<home>>/b'


def test_a_windows_path_matches_and_comes_back_as_valid_json(path, monkeypatch):
    ask(path, json.dumps("/Users/ann/code/shop/data/a.txt\nok"), '{"path": "/Users/ann/code/shop"}', **LAPTOP)
    windows = Folders({"project": r"C:\code\shop"}, None, r"C:\Temp")
    monkeypatch.setattr(placeholders, "folders_of", lambda config: windows)
    assert json.loads(ask(path, json.dumps("C:\\code\\shop\\data\\a.txt\nok"))) == {"path": r"C:\code\shop"}


def test_a_reply_gets_this_runs_folders_and_the_file_holds_none(path):
    def said(machine, temp):
        return f"Copy {machine['root']}/a to {temp}/b, not {machine['home']}."

    before, now = (
        said(LAPTOP, "/tmp/pytest-of-ann/pytest-4/test_old0"),
        said(DOCKER, "/tmp/pytest-of-root/pytest-0/test_new3"),
    )
    ask(path, before, before, **LAPTOP)
    assert "ann" not in path.read_text()
    assert ask(path, now, **DOCKER) == now


def test_another_file_in_the_project_is_a_miss(path):
    ask(path, "/Users/ann/code/shop/a.txt", "ok", **LAPTOP)
    with pytest.raises(CassetteMiss, match=r"\+ <<project>>/b.txt"):
        ask(path, "/app/b.txt", **DOCKER)


@pytest.mark.parametrize(("first", "second"), [(DOCKER, LAPTOP), (LAPTOP, DOCKER), (RUNNER, DOCKER)])
def test_text_that_only_happens_to_name_one_machines_folder(path, first, second):
    ask(path, "Open the route /app/settings", "It is /app/settings.", **first)
    assert ask(path, "Open the route /app/settings", **second) == "It is /app/settings."


def test_a_reply_keeps_a_folder_that_no_request_named(path):
    ask(path, "Where do images keep their code?", "In /app, or in <<project>>.", **DOCKER)
    assert ask(path, "Where do images keep their code?", **LAPTOP) == "In /app, or in <<project>>."


def test_an_agent_replays_in_another_checkout_and_temporary_folder(project, provider, tmp_path_factory, monkeypatch):
    provider.script(lambda seen: ToolCall("read", {"path": seen.last_text.split()[-1]}), "done")
    project.tests('''
        from pathlib import Path
        def read(path: str) -> str:
            """Read a file."""
            return f"{Path(path).read_text()} {Path.home()} {__file__}"
        @pytest.mark.llm
        def test_it(tmp_path):
            (tmp_path / "a").write_text("here")
            assert Agent(tools=[read]).run(f"Read {tmp_path / 'a'}").tool_calls[0].result.startswith("here")
    ''')
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    project.run().assert_outcomes(passed=1)
    elsewhere = tmp_path_factory.mktemp("ci")
    project.path = shutil.copytree(project.path, elsewhere / "checkout")
    monkeypatch.chdir(project.path)
    monkeypatch.setenv("HOME", str(elsewhere / "home"))
    project.replay(f"--basetemp={elsewhere / 'temp'}", "-n", "2").assert_outcomes(passed=1)


def key(codec, **body):
    return key_request(Route(codec, {"model": "m"} | body)).key


@given(st.permutations(["city", "day", "unit", "extra"]))
def test_the_order_of_required_is_noise(names):
    def tools(required):
        inner = {"type": "object", "properties": {"unit": {}, "city": {}, "day": {}}, "required": required}
        return [{"type": "function", "function": {"name": "f", "parameters": {"anyOf": [inner]}}}]

    usual = Route(OPENAI_CHAT, {"model": "m", "tools": tools(["unit", "city", "day", "extra"])})
    assert key(OPENAI_CHAT, tools=tools(names)) == key_request(usual, released=True).key
    assert key(OPENAI_CHAT, tools=tools(names[1:])) != key_request(usual).key


def test_a_list_named_required_in_a_tools_own_data_keeps_its_order():
    def turns(names):
        return [{"role": "assistant", "content": [{"type": "tool_use", "id": "a", "input": {"required": names}}]}]

    assert key(ANTHROPIC, messages=turns(["a", "b"])) != key(ANTHROPIC, messages=turns(["b", "a"]))


def chat(results):
    calls = [{"id": n, "function": {"name": n, "arguments": "{}"}} for n in "zab"]
    done = [{"role": "tool", "tool_call_id": n, "content": text} for n, text in results]
    return OPENAI_CHAT, {"messages": [{"role": "assistant", "tool_calls": calls}, *done]}


def ollama(results):
    done = [{"role": "tool", "tool_name": n, "content": text} for n, text in results]
    calls = [{"function": {"name": n, "arguments": {}}} for n in "zab"]
    return OllamaChat(), {"messages": [{"role": "assistant", "tool_calls": calls}, *done]}


def anthropic(results):
    calls = [{"type": "tool_use", "id": n, "name": n, "input": {}} for n in "zab"]
    done = [{"type": "tool_result", "tool_use_id": n, "content": text} for n, text in results]
    return ANTHROPIC, {"messages": [{"role": "assistant", "content": calls}, {"role": "user", "content": done}]}


def anthropic_turn_each(results):
    asked, done = anthropic(results)[1]["messages"]
    return ANTHROPIC, {"messages": [asked, *({"role": "user", "content": [each]} for each in done["content"])]}


def gemini(results):
    calls = [{"functionCall": {"name": n, "args": {}}} for n in "zab"]
    done = [{"functionResponse": {"name": n, "response": {"result": text}}} for n, text in results]
    return GEMINI, {"contents": [{"role": "model", "parts": calls}, {"role": "user", "parts": done}]}


def responses(results):
    calls = [{"type": "function_call", "call_id": n, "name": n, "arguments": "{}"} for n in "zab"]
    return OPENAI_RESPONSES, {"input": calls + stored_response(results)[1]["input"]}


def stored_response(results):
    done = [{"type": "function_call_output", "call_id": n, "output": text} for n, text in results]
    return OPENAI_RESPONSES, {"previous_response_id": "resp_1", "input": done}


@pytest.mark.parametrize("layout", [chat, ollama, anthropic, anthropic_turn_each, gemini, responses, stored_response])
@given(results=st.permutations([("z", "1"), ("a", "2"), ("b", "3")]))
def test_the_order_of_parallel_results_is_noise_but_whose_they_are_is_not(layout, results):
    def keyed(results, **options):
        codec, body = layout(results)
        return key_request(Route(codec, {"model": "m"} | body), **options).key

    as_called = [("z", "1"), ("a", "2"), ("b", "3")]
    assert keyed(results) == keyed(as_called) != keyed([("z", "2"), ("a", "1"), ("b", "3")])
    assert layout is stored_response or keyed(results) == keyed(as_called, released=True)


def test_results_that_only_their_order_pairs_with_calls_keep_it():
    def keyed(results):
        return key(GEMINI, **gemini(results)[1])

    assert keyed([("a", "1"), ("a", "2")]) != keyed([("a", "2"), ("a", "1")])


def test_a_recording_under_the_released_key_replays(path, monkeypatch):
    codec, body = chat([("b", "/Users/ann/code/shop"), ("a", "2"), ("z", "1")])
    wire = WireRequest(Route(codec, {"model": "m"} | body), is_own=True)
    with monkeypatch.context() as patch, configured(**LAPTOP), cassette_at(path):
        patch.setattr("trialrun._cassettes.recorder.key_request", lambda route, _: key_request(route, released=True))
        call(Upstream(reply("old")), wire)
    assert "/Users/ann" in path.read_text()
    codec, body = chat([("z", "1"), ("b", "/Users/ann/code/shop"), ("a", "2")])
    for each in (wire, WireRequest(Route(codec, {"model": "m"} | body), is_own=True)):
        with configured(chosen_mode="replay", **LAPTOP), cassette_at(path):
            assert call(Upstream(), each).call.reply.text == "old"


@pytest.mark.parametrize(
    ("recorded", "sent", "old", "new"),
    [
        ("On 2026-01-02", "On 2027-03-04", [], [r"\d{4}-\d\d-\d\d"]),
        ("Run r-1 on d-5, d-6", "Run r-7 on d-8, d-9", [r"d-\d"], [r"r-\d"]),
        (f"order-{UUID}-1", f"order-{OTHER_UUID}-2", [], [r"order-[\w-]+"]),
        (f"{UUID} at 2026-01-02T10:00:01 n1", f"{OTHER_UUID} at 2026-01-03T11:00:01 n2", [r"[\d-]+T[\d:]+"], [r"n\d"]),
        ("7 of d-55", "9 of d-66", [r"d-\d+"], [r"\b\d\b"]),
    ],
)
def test_a_new_pattern_needs_no_new_recording(path, recorded, sent, old, new):
    ask(path, recorded, f"You said: {recorded}", **ignoring(*old))
    before = path.read_bytes()
    assert ask(path, sent, **ignoring(*old, *new)) == f"You said: {sent}"
    assert path.read_bytes() == before
    with pytest.raises(CassetteMiss):
        ask(path, f"{sent} more", **ignoring(*old, *new))


def test_a_pattern_that_is_taken_away_matches_no_more(path):
    ask(path, "On d-1", "ok", **ignoring(r"d-\d"))
    with pytest.raises(CassetteMiss):
        ask(path, "On d-2")


def test_requests_that_a_new_pattern_makes_equal_keep_their_replies(path):
    with configured(), cassette_at(path):
        for day, weather in (("d-1", "rain"), ("d-2", "sun")):
            call(Upstream(reply(weather)), text=day)
    with configured(chosen_mode="replay", **ignoring(r"d-\d")), cassette_at(path):
        assert [call(Upstream(), text=day).call.reply.text for day in ("d-2", "d-1")] == ["sun", "rain"]


@pytest.mark.parametrize("is_recorded_with_it", [False, True])
def test_a_value_that_a_pattern_finds_by_its_label_is_ignored_where_a_reply_repeats_it(path, is_recorded_with_it):
    def converse(commit, mode, **config):
        with configured(chosen_mode=mode, **config), cassette_at(path):
            said = call(Upstream(reply(f"It is at {commit}.")), text=f"commit {commit}").call.reply.text
            return said, call(Upstream(reply("ok")), text=f"commit {commit}. You said: {said}").call.reply.text

    pattern = ignoring("(?<=commit )[0-9a-f]{7}")
    converse("3fa9c1d", "auto", **(pattern if is_recorded_with_it else {}))
    assert converse("e41b7d9", "replay", **pattern) == ("It is at e41b7d9.", "ok")


@pytest.mark.parametrize("recorded_with_it", [False, True])
def test_an_ignored_parameter_is_not_matched(path, recorded_with_it):
    params = {"ignore_params": split_params(["metadata.request_id", "tools.function.*.title"])}

    def body(**metadata):
        return {"metadata": metadata, "tools": [{"function": {"name": "f", "parameters": {"title": str(metadata)}}}]}

    ask(path, "hi", "ok", body=body(request_id="a"), **(params if recorded_with_it else {}))
    assert ask(path, "hi", body=body(request_id="b"), **params) == ask(path, "hi", body=body(), **params) == "ok"
    with pytest.raises(CassetteMiss, match="tier"):
        ask(path, "hi", body=body(request_id="b", tier="free"), **params)


def test_an_ignored_parameter_is_still_sent(project, provider):
    project.ini(llm_ignore_params="user")
    project.tests("def test_it(llm): llm.complete('hi', extra={'user': os.urandom(4).hex()})")
    project.run().assert_outcomes(passed=1)
    assert len(provider.seen[0].body["user"]) == 8
    project.replay().assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("line", "cause"), [("a, b", "one dotted path"), ("a[0].b", "one dotted path"), ("messages", "cannot hold")]
)
def test_a_bad_ignored_parameter_is_named(project, line, cause):
    project.ini(llm_ignore_params=line)
    result = project.run()
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert cause in result.text
    assert repr(line) in result.text


def test_a_reply_may_name_the_folders_above_those_that_it_was_told_of(path):
    told = "{root}/a and /tmp/pytest-of-{user}/pytest-1/test_it0"
    said = "Go up to {home}, or to /tmp/pytest-of-{user}/pytest-1."
    ask(path, told.format(**LAPTOP, user="ann"), said.format(**LAPTOP, user="ann"), **LAPTOP)
    assert "ann" not in path.read_text()
    assert ask(path, told.format(**RUNNER, user="ci"), **RUNNER) == said.format(**RUNNER, user="ci")


@pytest.mark.parametrize("temp", ["/var/scratch", "/var/scratch/t 2", "/a b/longer-name"])
def test_a_temporary_folder_is_noticed_whatever_its_name(temp):
    assert Folders({}, None, temp).may_be_in(json.dumps(f"{temp}/tmpk3_x9abc/a").encode())


def test_a_secret_that_the_test_itself_sets_is_put_back_and_named_as_the_cause_of_a_miss(path, monkeypatch):
    def with_key(key, answer=None):
        # As in a new process.
        monkeypatch.setattr(redaction, "_credentials", frozenset())
        monkeypatch.delenv("SHOP_API_KEY", raising=False)
        with configured(chosen_mode="auto" if answer else "replay"), cassette_at(path):
            note_environment()
            monkeypatch.setenv("SHOP_API_KEY", key)
            if answer:
                note_environment()
            return call(Upstream(reply(answer)), upstream.request(f"Use {key}", is_own=True)).call.reply.text

    with_key("first-secret-0123456789", "Using first-secret-0123456789")
    assert "first-secret" not in path.read_text()
    assert with_key("first-secret-0123456789") == "Using first-secret-0123456789"
    with pytest.raises(CassetteMiss, match="differs from its recording only in a secret"):
        with_key("other-secret-0123456789")


def test_a_miss_on_a_secret_alone_says_so_and_its_remedy_works(path):
    note_secrets(["first-secret-0123456789", "other-secret-0123456789"])
    ask(path, "The token is first-secret-0123456789", "ok")
    with pytest.raises(CassetteMiss, match="differs from its recording only in a secret"):
        ask(path, "The token is other-secret-0123456789")
    redact = compile_patterns("llm_redact", [r"\w+-secret-\d+"])
    ask(path, "The token is first-secret-0123456789", "ok", redact=redact)
    assert ask(path, "The token is other-secret-0123456789", redact=redact) == "ok"
