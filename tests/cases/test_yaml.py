import pytest
import yaml


@pytest.fixture(autouse=True, params=["libyaml", "pure-python"])
def _parser(request, monkeypatch):
    if request.param == "pure-python":
        monkeypatch.delattr(yaml, "CSafeLoader", raising=False)


@pytest.mark.parametrize(
    "text", ["no", "on", "007", "1.10", "2024-03-05", "12:30", "0x1F", "1_000", "1e3", "+1", "-0", ".inf", "="]
)
def test_a_scalar_that_a_type_would_change_stays_as_typed(load, text):
    assert load(f"- value: {text}", "cases.yaml") == [{"value": text}]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("true", True),
        ("False", False),
        ("null", None),
        ("", None),
        ("-7", -7),
        ("1.0", 1.0),
        ("'7'", "7"),
        ("!!str true", "true"),
        ("!!float 1.10", 1.1),
        ("!!int 010", 10),
        ("! 7", "7"),
        ("1e+16", 1e16),
        ("[1, no]", [1, "no"]),
        ("{1: a}", {"1": "a"}),
    ],
)
def test_other_values_are_typed(load, text, value):
    (case,) = load(f"- value: {text}", "cases.yml")
    assert (case["value"], type(case["value"])) == (value, type(value))


@pytest.mark.parametrize("content", ["cases:\n- a: 1\n- a: 2", "a: 1\n---\na: 2\n---\n", "- a: 1\n---\n- a: 2"])
def test_other_shapes_of_file(load, content):
    assert load(content, "cases.yaml") == [{"a": 1}, {"a": 2}]


def test_merged_defaults_yield_to_the_case_and_are_not_shared(load):
    first, second = load("base: &base {n: 1, tags: [x]}\ncases:\n- {n: 2, <<: *base}\n- <<: [*base]", "cases.yaml")
    first["tags"].append("y")
    assert (first, second) == ({"n": 2, "tags": ["x", "y"]}, {"n": 1, "tags": ["x"]})


def test_merged_keys_follow_the_cases_own(load):
    *_, case = load("- &a {x: 1, y: 1}\n- &b {z: 2, x: 2}\n- {<<: [*a, *b], y: 3}", "cases.yaml")
    assert list(case.items()) == [("y", 3), ("x", 1), ("z", 2)]


def test_an_anchor_may_be_defined_again_and_outlives_its_document(load):
    assert load("- a: &n 1\n- a: &n 2\n---\n- a: *n", "cases.yaml") == [{"a": 1}, {"a": 2}, {"a": 2}]


def test_pyyamls_own_loader_is_left_as_it_was(load):
    load("- a: 1", "cases.yaml")
    assert yaml.safe_load("[no, 010]") == [False, 8]


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("- a: 1\n  b: 2\n  a: 3", 3, "the key 'a' appears twice"),
        ("- a: !!python/object/apply:builtins.len [[]]", 1, "the tag '!!python/object/apply:builtins.len'"),
        ("- a: !!python/name:builtins.len x", 1, "the tag"),
        ("- a: !!int seven", 1, "the tag '!!int'"),
        ("- a: !!bool yes", 1, "the tag '!!bool'"),
        ("- a: !!null text", 1, "the tag '!!null'"),
        ("- a: !!timestamp 2024-03-05", 1, "the tag '!!timestamp'"),
        ("cases:\n- &a {id: x}\n- *a", 3, "already used on line 2"),
        ("- a: 1\n- a: Note: this", 2, "not valid YAML"),
        ("- a: {{name}}", 1, "a key must be plain text"),
        ("- &loop {a: *loop}", 1, "no finished anchor"),
        ("- <<: text", 1, "merges mappings only"),
        ("- a: é\n- a: \x1b", 2, "forbids the character '\\x1b'"),
        ("cases:\n- a: 1\n- hello", 3, "a case needs named fields"),
        ("a: 1\nb: 2", 1, "one mapping, not a list"),
        ("# nothing yet", 1, "no cases"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line_and_cause(refusal, content, line, cause):
    message = refusal(content, "cases.yaml")
    assert message.startswith(f"cases.yaml, line {line}: ")
    assert cause in message
