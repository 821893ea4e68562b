import base64
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cassettes import PROMPT, cassette_in, entry, on_disk, pieces_in, record, record_in_format_1, wholes

from trialrun import CassetteError, TrialrunWarning
from trialrun._cassettes.deferred import finish_writing
from trialrun._cassettes.deltas import Original, parts_of
from trialrun._cassettes.rewriting import apply_edits
from trialrun._cassettes.store import StoredEntry, read_cassette, response_to_json
from trialrun._protocols.payload import Payload
from trialrun._protocols.responses import Response
from trialrun._runtime.context import configured

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)) * 8
TOOLS = [{"name": f"tool_{n}", "description": "It does one thing.\n" * 9} for n in range(8)]
NAMES = st.sampled_from(
    ["a", "tools", "", "$lines", "$$lines", "$same", "$extends", "$shared", "$lost", "$ref", "then"]
)
TEXTS = st.text(max_size=4) | st.sampled_from(
    ["one\ntwo\r\n", "long " * 30, "\u2028\ud800", '"$lines"', PROMPT, f"{PROMPT}\r\n\ud800", "A" * 1024, "A" * 1025]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(NAMES, inner, max_size=4),
    max_leaves=12,
)


def replayed(file, slot, request=None, mode="replay"):
    with configured(chosen_mode=mode):
        return read_cassette(file.path)[1][slot].response(request).payload.data["reply"]


@given(values=st.lists(VALUES, min_size=1, max_size=4))
def test_any_values_are_read_back(tmp_path_factory, values):
    turns = [entry(*values[:n], reply=[values[n - 1]], body={"all": values}) for n in range(1, len(values) + 1)]
    file = record(cassette_in(tmp_path_factory.mktemp("any")), *turns)
    with configured():
        assert on_disk(file) == wholes(*turns)
    assert replayed(file, turns[-1][0]) == [values[-1]]


@given(*[st.lists(st.sampled_from(["a\n", "b\n", "\n", "c d, e " * 70, "f\r"]), max_size=30).map("".join)] * 2)
def test_edits_give_the_new_text(old, new):
    old, new = f"{old}{PROMPT}{new}", f"{new}{PROMPT}{old[::2]}"
    edits = Original(old).edits_to(parts_of(new), len(new))
    assert edits is None or apply_edits(old, edits) == new


def test_values_that_differ_only_in_their_order_stay_apart(tmp_path):
    schema = {"reason": "a sentence " * 9, "verdict": "PASS or FAIL"}
    entries = [entry(each, "b", format=each) for each in (schema, dict(reversed(schema.items())))]
    assert json.dumps([*on_disk(record(cassette_in(tmp_path), *entries)).values()]) == json.dumps(
        [stored.whole() for _, stored in entries]
    )


def test_short_fields_stay_as_they_are_and_an_entry_needs_no_response(tmp_path):
    notes = {"error": "cut\noff " * 20, "values": ["a long value, " * 4] * 3, "failed": True, "after": 2.5}
    entries = [(slot, StoredEntry(stored.fields | notes)) for slot, stored in (entry("a", reply=None), entry("b"))]
    file = record(cassette_in(tmp_path), *entries)
    assert [stored.fields for stored in read_cassette(file.path)[1].values()] == list(wholes(*entries).values())


def test_an_upload_address_is_stored_without_its_key():
    headers = {"x-goog-upload-url": "https://up.test/files?key=abc&upload_id=7", "x-goog-upload-status": "active"}
    stored = response_to_json(Response(200, headers | {"x-other": "no"}, Payload("text", "")))["headers"]
    assert stored == headers | {"x-goog-upload-url": "https://up.test/files?key=<<redacted>>&upload_id=7"}


@pytest.mark.parametrize(
    ("value", "suffix"),
    [
        (PROMPT, ".lines"),
        (base64.b64encode(PNG).decode(), ".png"),
        (base64.urlsafe_b64encode(PNG).decode(), ".png"),
        (f"data:image/png;base64,{base64.b64encode(PNG).decode()}", ".png"),
        (base64.b64encode(b"git would change\nthese line ends\n" * 40).decode(), ".lines"),
        ({"tools": TOOLS}, ".items"),
    ],
    ids=["text", "base64", "urlsafe", "data URL", "base64 of text", "tools"],
)
def test_what_tests_share_is_stored_once_even_if_a_reply_repeats_it(tmp_path, value, suffix):
    said = {name: entry(value, name, reply=value) for name in "ab"}
    files = [record(cassette_in(tmp_path, name), each) for name, each in said.items()]
    (piece,) = pieces_in(tmp_path)
    assert piece.suffix == suffix
    assert all(file.path.stat().st_size < 1100 for file in files)
    if suffix == ".png":
        assert piece.read_bytes() == PNG
    else:
        piece.write_bytes(piece.read_bytes().replace(b"\n", b"\r\n"))
    assert replayed(files[1], said["b"][0]) == value


def test_a_long_reply_stays_where_a_reviewer_reads_it(tmp_path):
    assert "Rule 199" in record(cassette_in(tmp_path), entry("hi", reply=PROMPT)).path.read_text()
    assert pieces_in(tmp_path) == []


@pytest.mark.parametrize("joint", ["\n", " "], ids=["lines", "one line"])
def test_one_edit_to_a_prompt_with_each_tests_values_in_it_is_one_changed_text(tmp_path, joint):
    for prompt in (PROMPT, PROMPT.replace("Rule 50: answer kindly", "Rule 50: answer sternly")):
        with configured():
            for name in ("Ada", "Bo", "Cy"):
                text = f"For {name}. {prompt.replace('Rule 99:', f'Rule 99, {name}:')}".replace("\n", joint)
                file = record(cassette_in(tmp_path, name), said := entry(text))
            finish_writing()
        (piece,) = pieces_in(tmp_path)
        assert on_disk(file) == wholes(said)
        assert file.path.stat().st_size < 1000
    assert ("sternly" in piece.read_text(), "sternly" in file.path.read_text()) == (True, False)


def test_one_case_that_is_recorded_again_adds_no_copy_of_the_prompt(tmp_path):
    for name in ("Ada", "Bo"):
        file = record(cassette_in(tmp_path, name), entry(f"{PROMPT}\n{name}"))
    with configured():
        on_disk(file)
        record(cassette_in(tmp_path, "Bo"), entry(f"{PROMPT}\nBo", reply="again"))
    assert len(pieces_in(tmp_path)) == 1


def test_a_text_from_before_a_redaction_is_not_built_on(tmp_path):
    old = record(cassette_in(tmp_path, "a"), said := entry(f"{PROMPT}\nada@shop.test"))
    with configured(redact=(re.compile(r"\w+@shop\.test"),)):
        read_cassette(old.path)[1][said[0]].response()
        record(cassette_in(tmp_path, "b"), entry(f"{PROMPT}\n<<redacted:1>>"))
        record(cassette_in(tmp_path, "a"), entry("short"))
        finish_writing()
    assert ["ada@" in piece.read_text() for piece in pieces_in(tmp_path)] == [False]


@pytest.fixture(params=["missing", "damaged or edited"])
def broken(request, tmp_path):
    """The second turn names the piece only through a pointer to the first."""
    turns = entry(PROMPT, "a"), entry(PROMPT, "a", "b")
    file = record(cassette_in(tmp_path), *turns)
    (piece,) = pieces_in(tmp_path)
    piece.unlink() if request.param == "missing" else piece.write_text(piece.read_text().replace("kindly", "rudely"))
    return file, turns, f"{piece.name} is {request.param}"


@pytest.mark.parametrize("turn", [0, 1])
def test_a_broken_piece_is_an_error_that_names_it(broken, turn):
    file, turns, named = broken
    slot, stored = turns[turn]
    with pytest.raises(CassetteError, match=f"{named}, and the cassette .*{file.path.name} needs it"):
        replayed(file, slot, stored.fields["request"])


def test_a_run_that_may_write_mends_a_piece_from_its_request(broken):
    file, ((slot, stored), _), _ = broken
    assert replayed(file, slot, stored.fields["request"], "auto") == replayed(file, slot) == "yes"


def test_a_broken_piece_does_not_stop_a_new_recording_and_is_not_made_up(tmp_path, broken):
    file, ((slot, stored), _), named = broken
    with configured(), pytest.warns(TrialrunWarning, match=named):
        record(cassette_in(tmp_path), (slot, StoredEntry(on_disk(file)[slot])), entry("new"))
    with configured():
        record(cassette_in(tmp_path, "other"), entry(PROMPT))
        assert on_disk(file)[slot] == stored.whole()


def test_only_what_this_run_dropped_and_nothing_else_uses_is_swept(tmp_path):
    dropped, in_a_log, in_a_file, stray = (f"{word} " * 600 for word in "abcd")
    record(cassette_in(tmp_path, "stray"), entry(stray)).path.unlink()
    record(cassette_in(tmp_path, "other", "test_other"), entry(in_a_file))
    record(cassette_in(tmp_path), entry(dropped, in_a_log, in_a_file))
    record(cassette_in(tmp_path), entry("short"))
    running = record(cassette_in(tmp_path, "running"), entry("first"))
    running.add(*entry(in_a_log))
    finish_writing()
    assert sorted(json.loads(piece.read_text())[0] for piece in pieces_in(tmp_path)) == [in_a_log, in_a_file, stray]


def test_a_piece_that_another_run_has_swept_is_put_back_before_it_is_named(tmp_path):
    record(cassette_in(tmp_path, "a"), entry(PROMPT))
    pieces_in(tmp_path)[0].unlink()
    file = record(cassette_in(tmp_path, "b"), said := entry(f"{PROMPT}\nmore"))
    assert replayed(file, said[0]) == "yes"


@pytest.mark.parametrize("flags", [[], ["-n", "2"]], ids=" ".join)
def test_pytest_leaves_one_text_after_an_edit_to_a_shared_prompt(project, flags):
    project.tests("""
        SYSTEM = "Be kind.\\n" + "Be brief.\\n" * 200
        @pytest.mark.parametrize("n", range(6))
        def test_it(llm, n): llm.complete(str(n), system=SYSTEM)
    """)
    project.run()
    project.edit("Be kind", "Be stern")
    assert "- Be kind." in project.replay().text
    project.run(*flags, fresh_process=True).assert_outcomes(passed=6)
    assert [json.loads(piece.read_text())[0] for piece in pieces_in(project.path)] == ["Be stern."]
    project.replay().assert_outcomes(passed=6)


def test_format_1_stays_until_there_is_a_new_entry(tmp_path):
    first, second, third = entry(PROMPT, "a"), entry(PROMPT, "a", "b"), entry(PROMPT, "c")
    old = record_in_format_1(cassette_in(tmp_path, "old"), first, second, third)
    with old.editing():
        old.entries = {slot: old.entries[slot] for slot in (third[0], second[0])}
    (file := cassette_in(tmp_path)).take_over(old.path)
    file.settle()
    document = json.loads(file.path.read_text())
    assert (document["format"], document["owner"]["name"], pieces_in(tmp_path)) == (1, "test_it", [])
    file.add(*first)
    file.settle()
    assert json.loads(file.path.read_text())["format"] == 2
    assert list(on_disk(file).items()) == list(wholes(third, second, first).items())


def test_recordings_take_their_pieces_and_their_log_to_another_folder(tmp_path):
    entries = entry(PROMPT), entry("b " * 600)
    old = cassette_in(tmp_path / "here")
    for each in entries:
        old.add(*each)
    with configured():
        (file := cassette_in(tmp_path / "there")).take_over(old.path)
        finish_writing()
    assert [path for path in (tmp_path / "here").rglob("*") if path.is_file()] == []
    with configured(chosen_mode="replay"):
        assert on_disk(file) == wholes(*entries)


def test_recordings_with_a_broken_piece_are_not_moved_to_another_folder(tmp_path, broken):
    old, _, named = broken
    with configured(), pytest.raises(CassetteError, match=named):
        cassette_in(tmp_path / "there").take_over(old.path)
    assert old.path.exists()
