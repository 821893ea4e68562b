import base64
import os
import random
import re
import string
import time
import tomllib
import warnings

import iniconfig
import pytest

from trialrun._cassettes.volatile import find_volatile, warn_of_volatile_request


def saying(text, model="m"):
    return {"model": model, "messages": [{"role": "user", "content": text}]}


def offered(then, now):
    return find_volatile(saying(then), saying(now)).split("\n    ")[1:]


def hidden(text, patterns):
    return re.sub("|".join(patterns), "#", text)


def warning(unused, sent, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warn_of_volatile_request(unused, sent, **options)
    return "".join(str(each.message) for each in caught)


# A text, and three values for it: the recorded one, this run's and the next machine's.
CHANGING = [
    ("{}", "2026-12-25T09:00:00.123456+00:00", "2027-01-01T10:11:12.000001+00:00", "2027-02-01T10:11:12-05:00"),
    ("Today is {}. Due 2027-03-01.", "2026-12-25", "2026-12-26", "2027-01-01"),
    ("It is {}", "Friday, 25 December 2026, 09:00", "Monday, 4 January 2027, 17:45", "Sunday, 2 May 2027, 1:00"),
    ("Date:   {}", "Tue Dec 29 13:34:44 2026 +0000", "Tue Dec 29 13:34:51 2026 +0000", "Fri Jan 1 03:04:05 2027 +0100"),
    (
        "made: {}",
        "Tue Dec 29 2026 14:35:13 GMT+0000",
        "Tue Dec 29 2026 14:36:01 GMT+0000",
        "Fri Jan 01 2027 09:00:00 GMT+0100",
    ),
    ("Date: {} GMT", "Tue, 29 Dec 2026 14:35:13", "Tue, 29 Dec 2026 14:36:01", "Fri, 1 Jan 2027 09:00:00"),
    (
        "It is {}",
        "2026-12-29T09:00:01, a Tuesday",
        "2026-12-29T09:00:07, a Tuesday",
        "2026-12-30T10:00:00, a Wednesday",
    ),
    ("{}", "Dec 25, 2026", "Jan 4, 2027", "May 14, 2027"),
    ("{}", "25/12/2026", "4/1/2027", "5/11/2027"),
    ("at {}, account 1798000001", "1798189200.25", "1798189299.5", "1800000000.0"),
    ("commit {} account 55501234", "3fa9c1d07b" * 4, "e41b7d92ac" * 4, "0123456789" * 4),
    ("commit {} account 55501234", "3fa9c1d0", "e41b7d92", "12345678"),
    ("commit {} account 5550123", "3fa9c1d", "4417092", "abcdefa"),
    ("{} Fix the till\n55501234", "3fa9c1d0", "e41b7d92", "12345678"),
    ('{{"id": "ord_{}", "account": "55501234"}}', "9f3c2a1b", "00d4e5f6", "00000000"),
    ("# it's; 5% [id]:\n{}", "9f3c2a1b", "00d4e5f6", "11111111"),
    ('"log:\\n{}"', "3fa9c1d07b" * 4, "e41b7d92ac" * 4, "a" * 40),
    ("{}", "01JG2Z8Q5N3V7X9K4M6P8R0T2W", "01JG2Z9AAAAV7X9K4M6P8R0T2X", "01JG2Z9BBBBV7X9K4M6P8R0T2X"),
    ("<shop.Cart object at {}>", "0x7f3a1c2b4d90", "0x7f99e0a1b2c0", "0x000001D4A3B2C1F0"),
    ("<Mock name='db' id='{}'>", "140234567890123", "139911122233344", "4381234567"),
    ("See http://localhost:{}/a, not shop:8080", "41233", "55017", "33001"),
    ("Listening on port {}, 12 workers", "41233", "55017", "33001"),
    ("3 passed in {}s, limit 30s", "0.12", "0.31", "12.07"),
    ('{{"elapsed": {}, "total": 12.5}}', "0.25", "1.5", "2"),
    ("Answered in {} ms", "12", "131", "9"),
    ("Use req_{} for the refund", "x7Kq2mZp9LwA", "B4nT8vYc1RdE", "aaaa-bbb_ccc"),
    ("<<tmp:1>>/job-{}/out.txt", "9f3c2a1b", "00d4e5f6", "12345678"),
    ("Saved in /tmp/{}", "tmpa_3kq9zx", "tmpw81mmbc0", "tmpabcdefgh"),
]


@pytest.mark.parametrize(("text", "then", "now", "later"), CHANGING)
def test_an_offered_pattern_covers_the_next_value_and_no_other_number(text, then, now, later):
    patterns = offered(text.format(then), text.format(now))
    assert patterns
    assert len({hidden(text.format(value), patterns) for value in (then, now, later)}) == 1
    for number in re.findall(r"[\d.-]*\d", text):
        assert number in hidden(text.format(now), patterns)
    assert "message 1 (user)" in warning([saying(text.format(then))], saying(text.format(now)))


@pytest.mark.parametrize(("text", "then", "now", "later"), CHANGING)
def test_an_offered_pattern_can_be_pasted_into_any_settings_file(text, then, now, later):
    for pattern in offered(text.format(then), text.format(now)):
        for lines in (f"llm_ignore = {pattern}", f"llm_ignore =\n    {pattern}"):
            assert iniconfig.IniConfig("x", f"[pytest]\n{lines}")["pytest"]["llm_ignore"] == pattern
        assert tomllib.loads(f"""a = ["{pattern}", '{pattern}']""")["a"] == [pattern, pattern]


@pytest.mark.parametrize(
    "draw",
    [
        lambda dice: dice.randbytes(4).hex(),
        lambda dice: dice.randbytes(20).hex(),
        lambda dice: base64.urlsafe_b64encode(dice.randbytes(16)).decode().rstrip("="),
        lambda dice: base64.b64encode(dice.randbytes(16)).decode(),
        lambda dice: "".join(dice.choices(string.ascii_letters + string.digits, k=12)),
        lambda dice: "".join(dice.choices(string.ascii_lowercase + string.digits, k=16)),
        lambda dice: dice.random(),
    ],
)
def test_the_pattern_for_a_random_value_nearly_always_holds_for_the_next(draw):
    dice, held = random.Random(0), 0
    for _ in range(200):
        texts = [f"Your token is {draw(dice)}. Pay 55501234." for _ in range(3)]
        if find_volatile(saying(texts[0]), saying(texts[1])) and (patterns := offered(*texts[:2])):
            held += {hidden(text, patterns) for text in texts} == {"Your token is #. Pay 55501234."}
    assert held >= 190


def test_a_pattern_spares_what_stayed_the_same_in_another_message():
    def request(today):
        return saying("Cancel it on 2027-03-01") | {"system": f"Today is {today}."}

    patterns = find_volatile(request("2026-12-25"), request("2026-12-26")).split("\n    ")[1:]
    assert hidden("Today is 2028-01-01. Cancel it on 2027-03-01", patterns) == "Today is #. Cancel it on 2027-03-01"


def test_no_pattern_is_offered_where_any_would_hide_a_value_that_stayed():
    text = "1 2027-03-01 1 {} 1"
    found = find_volatile(saying(text.format("2026-12-25")), saying(text.format("2026-12-26")))
    assert found == "If 2026-12-26 changes from run to run, pin it in the test."


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ("Free for 30 days", "Free for 14 days"),
        ("Order 20004411", "Order 20004412"),
        ("Order A1234567", "Order A1234568"),
        ("Wait 30 seconds", "Wait 45 seconds"),
        ("Stay under 200 ms", "Stay under 350 ms"),
        ("Use port 8000", "Use port 8080"),
        ("Be friendly", "Be detailed"),
        ("Call getUserName", "Call setItemCost"),
        ("Call get_order_v2", "Call put_stock_v3"),
        ("Paint it #ff0000", "Paint it #00aaff"),
        ("It costs 12.50", "It costs 13.75"),
        ("Translate English to French", "Translate French to English"),
        ("Be brief.", "Be  brief."),
        ("Be brief.", "Be brief. Be kind."),
    ],
)
def test_an_edit_is_not_taken_for_a_changing_value(then, now):
    assert find_volatile(saying(then), saying(now)) is None
    assert not warning([saying(then)], saying(now))


def test_a_value_beside_an_edit_gets_a_pattern_but_no_warning():
    for then, now in [("Shut on Sunday", "Shut on Monday"), ("Be brief. 2026-12-25", "Be very warm. 2026-12-26")]:
        assert offered(then, now)
        assert not warning([saying(then)], saying(now))


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ({"model": "m-2026-01-01"}, {"model": "m-2026-06-01"}),
        ({"temperature": 0.123456789}, {"temperature": 0.987654321}),
        ({"max_tokens": 100}, {"max_tokens": 200}),
        ({"seed": 1}, {"seed": 42}),
        ({}, {"metadata": {"request_id": "a"}}),
    ],
)
def test_a_changed_setting_is_an_edit(then, now):
    assert find_volatile(saying("Hi") | then, saying("Hi") | now) is None


def test_a_field_that_no_model_reads_is_offered_as_a_parameter_to_ignore():
    def request(number):
        return saying("Hi") | {"metadata": {"request_id": f"r{number}", "team": "a", "hops": [{"at": number}]}}

    said = warning([request(1)], request(2))
    assert "the parameter metadata.request_id" in said
    assert said.endswith("llm_ignore_params in pytest's settings:\n    metadata.request_id\n    metadata.hops.at")


def test_a_random_seed_must_be_pinned_and_not_ignored():
    said = warning([saying("Hi") | {"seed": 1798189200}], saying("Hi") | {"seed": 77123})
    assert "the parameter seed" in said
    assert "llm_ignore" not in said


def chat(system="Be kind.", last="Go.", tools=("paint", "sand"), choices="ab", properties="xy"):
    schema = {"properties": {name: {"enum": list(choices)} for name in properties}}
    turns = [("system", system), ("user", "Hi"), ("assistant", "Hello"), ("user", last)]
    return {
        "messages": [{"role": role, "content": text} for role, text in turns],
        "tools": [{"function": {"name": name, "parameters": schema if name == "paint" else {}}} for name in tools],
    }


@pytest.mark.parametrize(
    ("then", "now", "place"),
    [
        (chat(system="Pick red, blue, teal."), chat(system="Pick teal, red, blue."), "the system prompt"),
        (chat(last="red or blue"), chat(last="blue or red"), "message 3 (user)"),
        (chat(last="- Be kind\n- No tips"), chat(last="- No tips\n- Be kind"), "message 3 (user)"),
        (chat(last="At 09:00 {'a', 'b'}"), chat(last="At 09:01 {'b', 'a'}"), "message 3 (user)"),
        (chat(last="3fa9c1d0, e41b7d92"), chat(last="e41b7d92, 3fa9c1d0"), "message 3 (user)"),
        (chat(), chat(tools=("sand", "paint")), "the tools"),
        (chat(), chat(choices="ba"), "the tool paint"),
        (chat(), chat(properties="yx"), "the tool paint"),
        ({"stop": ["a", "b"]}, {"stop": ["b", "a"]}, "the parameter stop"),
        (
            {"tools": [{"functionDeclarations": [{"name": "paint", "description": "a, b"}]}]},
            {"tools": [{"functionDeclarations": [{"name": "paint", "description": "b, a"}]}]},
            "the tool paint",
        ),
    ],
)
def test_another_order_warns_and_says_where(then, now, place):
    said = warning([saying("Another branch's request"), then], now)
    assert f"differs in {place}. " in said
    assert "If you did not move them" in said
    assert "sort them" in said
    assert "[0-9a-f]" not in said


@pytest.mark.parametrize(("age", "warns"), [(-60, True), (60, False)])
def test_any_change_warns_if_no_file_is_newer_than_the_recording(tmp_path, age, warns):
    cassette = tmp_path / ".trialrun" / "test.json"
    cassette.parent.mkdir()
    cassette.touch()
    (tmp_path / "prompt.txt").touch()
    os.utime(cassette, (time.time() - age,) * 2)
    said = warning([saying("Greet Ann")], saying("Greet Bob"), cassette=cassette, root=tmp_path)
    assert ("message 1 (user), though no file" in said and "'Greet Bob'" in said) if warns else not said


def test_another_services_field_is_named_from_its_body():
    then, now = ({"method": "POST", "path": "/search", "body": {"q": "tea", "request_id": each}} for each in "ab")
    assert find_volatile(then, now).endswith("llm_ignore_params in pytest's settings:\n    request_id")
