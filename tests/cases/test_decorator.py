import re
from dataclasses import dataclass

import pydantic
import pytest

from trialrun import UsageError
from trialrun._plugin.collect.cases import cases

IMPORTS = "from trialrun import cases, load_cases\n"


def ids(given, **options):
    return cases(given, **options).kwargs["ids"]


def test_ids_come_from_the_named_field_then_from_id():
    given = [{"id": 7, "name": " first "}, {"id": "007", "name": "second"}]
    assert ids(given) == ["7", "007"]
    assert ids(given, id="name") == ["first", "second"]


def test_a_content_id_is_pinned_because_recordings_are_filed_under_it():
    assert ids([{"input": "Où est ma commande?", "label": "order"}]) == ["ou-est-ma-commande-b028f90da6"]


def test_content_ids_ignore_the_order_of_keys_and_cases():
    before = ids([{"a": "xx", "b": "yy"}, {"a": "你好"}])
    assert ids([{"a": "再见"}, {"a": "你好"}, {"b": "yy", "a": "xx"}])[:0:-1] == before


def test_a_long_id_is_shortened():
    assert re.fullmatch(r"x{32}-[0-9a-f]{10}", ids([{"id": "x" * 5000}])[0])


def test_a_list_may_hold_strings_dataclasses_and_models():
    @dataclass
    class Plain:
        tags: set[str]

    class Validated(pydantic.BaseModel):
        id: str

    assert ids(text for text in ["Say hi"])[0].startswith("say-hi-")
    assert ids([Plain({"b", "a", "c"})]) == ids([{"tags": ["a", "b", "c"]}])
    assert ids([Validated(id="one")]) == ["one"]


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ([{"id": 1}, {"id": "1"}], {}, "item 2: the id '1' is already used on item 1"),
        (["a", "b", "a"], {}, "item 3: this case repeats item 1"),
        ([{"a": 1}, {"id": "x"}], {}, "item 1: this case has no 'id'"),
        ([{"name": "x"}], {"id": "nmae"}, "Did you mean 'name'"),
        ([{"id": " "}], {}, "'id' is blank"),
        ([{"id": None}], {}, "'id' is blank"),
        ([{"id": [1]}], {}, "cannot be an id"),
        ([{"a": object()}], {}, "no stable id can be made from a value of type object"),
        ([pytest.param("a")], {}, "pytest.param cannot be a case"),
        ([], {}, "no cases"),
        (["a"], {"sheet": "A"}, "only a workbook has sheets"),
        ({"id": "a"}, {}, "takes a path or a list"),
        (len, {}, "takes a path or a list"),
    ],
)
def test_what_cannot_be_given_ids(given, options, message):
    with pytest.raises(UsageError, match=message):
        cases(given, **options)


def test_files_are_found_beside_the_test_and_no_marker_is_added(pytester):
    pytester.makefile(".csv", **{"suite/cases": "id,input\nfirst,hi\nsecond,ho"})
    test = """
@cases("cases.csv")
def test_it(case, request):
    assert case in load_cases("cases.csv")
    assert request.node.name == f"test_it[{case['id']}]"
    assert not request.node.get_closest_marker("llm")
"""
    pytester.makepyfile(**{"suite/test_it": IMPORTS + test})
    pytester.runpytest().assert_outcomes(passed=2)


@pytest.mark.parametrize(
    ("call", "content", "message"),
    [
        ("cases", "id,input\na,hi\n\na,ho", "cases.csv, line 4: the id 'a' is already used on line 2."),
        ("cases", "input\nhi\nhi", "cases.csv, line 3: this case repeats line 2."),
        ("load_cases", 'id,input\na,"hi', "cases.csv, line 2: a quote opens"),
    ],
)
def test_a_bad_file_is_a_short_collection_error(pytester, call, content, message):
    pytester.makefile(".csv", cases=content)
    pytester.makepyfile(test_it=f"{IMPORTS}@{call}('cases.csv')\ndef test_it(case): ...")
    result = pytester.runpytest()
    result.assert_outcomes(errors=1)
    assert f"trialrun.UsageError: {message}" in result.stdout.str()
    assert re.findall(r"^(\S+):\d+: in ", result.stdout.str(), re.MULTILINE) == ["test_it.py"]


@pytest.mark.parametrize("column", ["ID", "Id"])
def test_a_spreadsheets_id_column_gives_the_ids(project, column):
    project.tests(f"@cases([{{'{column}': 'first', 'text': 'hi'}}])\ndef test_it(case): pass")
    assert "test_it[first]" in project.run("--collect-only").text
