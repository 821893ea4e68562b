"""Random cases, written by other libraries in each format, must come back unchanged."""

import csv
import json
from contextlib import suppress
from io import BytesIO, StringIO

import openpyxl
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from trialrun import UsageError

pytestmark = pytest.mark.filterwarnings("ignore:.*read as Windows-1252")

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)

NAMES = ["input", "prompt", "expected", "Frage", "größe", "user input", "col_2"]
UNICODE = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
LINE_ENDS = st.sampled_from(["\n", "\r\n", "\r"])
WESTERN = st.lists(st.sampled_from([*"ab07 ,;|\t\n\"'#", " café ", " 5 € ", "“so”"]), max_size=8).map("".join)
ANY_TEXT = WESTERN | st.text(st.characters(codec="utf-8", exclude_categories=["Cc", "Cn"]), max_size=10)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.integers(-9999, 9999).map(lambda n: n / 8) | ANY_TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(ANY_TEXT, inner, max_size=3),
    max_leaves=5,
)
RECORDS = st.lists(st.dictionaries(st.sampled_from(NAMES), VALUES, min_size=1, max_size=3), min_size=1, max_size=4)


@st.composite
def tables(draw, text, names=NAMES, min_columns=2):
    header = draw(st.lists(st.sampled_from(names), min_size=min_columns, max_size=4, unique=True))
    row = st.lists(text, min_size=len(header), max_size=len(header))
    filled = row.filter(lambda cells: any(character.isalnum() for character in "".join(cells)))
    return header, draw(st.lists(filled, min_size=1, max_size=5))


def as_cases(header, rows):
    return [dict(zip(header, row, strict=True)) for row in rows]


@seeded
@given(
    saved=st.tuples(tables(ANY_TEXT), UNICODE) | st.tuples(tables(WESTERN), st.just("cp1252")),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=LINE_ENDS,
    title=st.sampled_from([[], [["Our support cases"], []]]),
    margin=st.sampled_from([[], [""]]),
    declared=st.booleans(),
)
def test_delimited(load, saved, separator, quoting, line_end, title, margin, declared):
    (header, rows), encoding = saved
    text = StringIO()
    text.write(f"sep={separator}\n" if declared else "")
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerows([*title, *([*margin, *row, *margin] for row in [header, *rows])])
    assert load(text.getvalue().replace("\n", line_end).encode(encoding)) == as_cases(header, rows)


@seeded
@given(table=tables(ANY_TEXT, ["prompt"], min_columns=1), separator=st.sampled_from(",;\t"))
def test_one_column_is_read_whole_or_refused(load, table, separator):
    header, rows = table
    text = StringIO()
    csv.writer(text, delimiter=separator).writerows([header, *rows])
    with suppress(UsageError):
        assert load(text.getvalue()) == as_cases(header, rows)


@seeded
@given(records=RECORDS, encoding=UNICODE, line_end=LINE_ENDS, escaped=st.booleans())
def test_json_and_jsonl(load, records, encoding, line_end, escaped):
    whole = json.dumps(records, indent=1, ensure_ascii=escaped).replace("\n", line_end)
    lines = line_end.join(json.dumps(record, ensure_ascii=escaped) for record in records)
    assert load(whole.encode(encoding), "cases.json") == records
    assert load(lines.encode(encoding), "cases.jsonl") == records


@seeded
@given(records=RECORDS, encoding=UNICODE, line_end=LINE_ENDS, flow=st.booleans())
def test_yaml(load, records, encoding, line_end, flow):
    text = yaml.safe_dump(records, default_flow_style=flow).replace("\n", line_end)
    assert load(text.encode(encoding), "cases.yaml") == records


@settings(seeded, max_examples=40)
@given(
    table=tables(ANY_TEXT.filter(lambda text: not text.startswith("="))), top=st.integers(0, 2), left=st.integers(0, 2)
)
def test_xlsx(load, table, top, left):
    header, rows = table
    book = openpyxl.Workbook()
    for row in [*[[]] * top, header, *rows]:
        book.active.append([None] * left + row)
    book.save(saved := BytesIO())
    assert load(saved.getvalue(), "cases.xlsx") == as_cases(header, rows)


@settings(seeded, max_examples=500)
@given(
    content=st.binary(max_size=20)
    | st.lists(
        st.sampled_from([*'[]{}",;:-&*!\\ \n\ta1\u200b', "id", "cases", "sep=", "<<", "- a: "]), max_size=15
    ).map("".join),
    extension=st.sampled_from(["csv", "json", "jsonl", "yaml"]),
)
def test_noise_gives_cases_or_a_usage_error(load, content, extension):
    with suppress(UsageError):
        assert {type(case) for case in load(content, f"cases.{extension}")} == {dict}
