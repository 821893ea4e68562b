import json

import pytest

CASES = [{"id": "a", "tags": ["x", 1]}, {"id": "b", "text": "one\u2028two\x85three"}]
LINES = [json.dumps(case, ensure_ascii=False) for case in CASES]


@pytest.mark.parametrize("name", ["cases.json", "cases.jsonl"])
@pytest.mark.parametrize(
    "content",
    [
        json.dumps(CASES, indent=2),
        json.dumps(CASES).encode("utf-16"),
        "\n".join(LINES),
        "\r\n\r\n".join(LINES),
        "".join(f"\ufeff{line}\n" for line in LINES),
        "\n".join(json.dumps(case, indent=2) for case in CASES),
    ],
    ids=["array", "utf-16", "lines", "blank-lines", "joined-files", "indented-objects"],
)
def test_lists_and_line_separators_in_values_are_unchanged(load, content, name):
    assert load(content, name) == CASES


def test_cases_may_be_listed_under_a_key(load):
    assert load(json.dumps({"about": {"cases": [1]}, "cases": CASES, "version": 1}), "cases.json") == CASES


def test_a_single_jsonl_line_is_one_case(load):
    assert load('{"cases": [{"a": 1}]}', "cases.jsonl") == [{"cases": [{"a": 1}]}]


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ('[{"a": 1},\n{"a": {"b": "{"},\n"b": 1,\n"a": 2}]', 4, "the key 'a' appears twice"),
        ('{"a": 1}\n{"a": 1,}', 2, "not valid JSON"),
        ('{"a": 1\n{"a": 2}', 2, "starts on line 1"),
        ('[{"a": 1}\n{"a": 2}]', 2, "a comma or the closing ] is missing"),
        ('[{"a": 1},', 1, "not valid JSON"),
        ('[{"a": 1},\n"hello"]', 2, "a case needs named fields"),
        ('{"cases": [\n{"a": 1},\n{}]}', 3, "a case needs named fields"),
        ('[{"a":\nNaN}]', 2, "'NaN' is not JSON"),
        ('[{"a": ' + "9" * 5000 + "}]", 1, "too many digits"),
        ('{"messages": [{"role": "user"}]}', 1, "one object, not a list"),
        ("[]", 1, "no cases"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_faulty_file_is_refused_with_its_line_and_cause(refusal, content, line, cause):
    message = refusal(content, "cases.json")
    assert message.startswith(f"cases.json, line {line}: ")
    assert cause in message
