from datetime import date, datetime, time, timedelta
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pytest

SHEET = "xl/worksheets/sheet1.xml"
ROWS = [["id", "prompt"], ["a", "hi"]]
CASES = [{"id": "a", "prompt": "hi"}]


def workbook(rows, change=lambda sheet: None, **other_sheets):
    book = openpyxl.Workbook()
    for sheet, content in [
        (book.active, rows),
        *((book.create_sheet(name), each) for name, each in other_sheets.items()),
    ]:
        for row in content:
            sheet.append(row)
    change(book.active)
    book.save(saved := BytesIO())
    return saved.getvalue()


def edited(data, old, new):
    """The workbook with a change to its XML, for what other programs write and openpyxl does not."""
    with ZipFile(BytesIO(data)) as source, ZipFile(saved := BytesIO(), "w", ZIP_DEFLATED) as target:
        assert old in source.read(SHEET)
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new) if name == SHEET else source.read(name))
    return saved.getvalue()


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        ("007", "General", "007"),
        ("one_x000D_\ntwo", "General", "one\ntwo"),
        (None, "General", ""),
        (True, "General", "TRUE"),
        (7, "000", "007"),
        (12345, "000", "12345"),
        (42, '"INV-"0000', "INV-0042"),
        (1234567, "0000\\-0000", "0123-4567"),
        (3.0, "General", "3"),
        (0.1 + 0.2, "General", "0.3"),
        (1e-7, "General", "0.0000001"),
        (1.1, "0.00", "1.10"),
        (1.2345, "0.00", "1.2345"),
        (-1234.5, "$#,##0.00", "-1234.50"),
        (0.5, "0%", "50%"),
        (0, "0%", "0%"),
        (date(2024, 3, 5), "dd/mm/yy", "2024-03-05"),
        (datetime(2024, 3, 5), "yyyy-mm-dd hh:mm", "2024-03-05 00:00:00"),
        (time(9, 30), "hh:mm", "09:30:00"),
        (timedelta(hours=26, minutes=5), "[h]:mm", "26:05:00"),
    ],
)
def test_every_cell_is_text(load, value, number_format, text):
    data = workbook([["id", "value"], ["a", value]], lambda sheet: setattr(sheet["B2"], "number_format", number_format))
    assert load(data, "cases.xlsx") == [{"id": "a", "value": text}]


def test_title_notes_and_blanks_are_skipped(load):
    rows = [["Our cases"], ["Exported", "3 May"], [], [None, "id ", "prompt"], [], [None, "a", "hi", " "]]
    assert load(workbook(rows, lambda sheet: sheet.merge_cells("A1:C1"), Empty=[]), "cases.xlsx") == CASES


def test_a_cell_merged_over_rows_belongs_to_each(load):
    data = workbook([["prompt", "label"], ["a", "x"], ["b"], ["c"]], lambda sheet: sheet.merge_cells("B2:B3"))
    assert [case["label"] for case in load(data, "cases.xlsx")] == ["x", "x", ""]


def test_a_huge_merged_range_is_not_expanded(load):
    merged = b'</sheetData><mergeCells><mergeCell ref="B2:XFD1048576"/></mergeCells>'
    data = edited(workbook([*ROWS, ["b"]]), b"</sheetData>", merged)
    assert load(data, "cases.xlsx") == [*CASES, {"id": "b", "prompt": "hi"}]


def test_a_far_cell_with_only_a_format_is_ignored(load):
    assert load(workbook(ROWS, lambda sheet: setattr(sheet["XFD9999"], "number_format", "0")), "cases.xlsx") == CASES


@pytest.mark.parametrize("number", [b"1", b"2", b"9999999999"])
def test_a_row_out_of_order_is_not_skipped(load, number):
    data = edited(workbook([*ROWS, ["b", "ho"]]), b'<row r="3"', b'<row r="%s"' % number)
    assert [list(case.values()) for case in load(data, "cases.xlsx")] == [ROWS[1], ["b", "ho"]]


def test_hidden_rows_and_a_wrong_declared_size_lose_nothing(load):
    data = workbook(ROWS, lambda sheet: setattr(sheet.row_dimensions[2], "hidden", True))
    assert load(edited(data, b'ref="A1:B2"', b'ref="A1"'), "cases.xlsx") == CASES


def test_several_sheets_need_a_choice(load, refusal):
    data = workbook([["Read me"]], Cases=ROWS)
    assert "several sheets have content: 'Sheet', 'Cases'" in refusal(data, "cases.xlsx")
    assert "Did you mean 'Cases'?" in refusal(data, "cases.xlsx", sheet="cases")
    assert load(data, "cases.xlsx", sheet="Cases") == CASES


def test_a_formula_gives_its_saved_result_or_an_error(load, refusal):
    data = workbook([["id", "sum"], ["a", "=1+1"]])
    unsaved = "cases.xlsx, sheet 'Sheet', row 2: cell B2 holds a formula with no saved result"
    assert refusal(data, "cases.xlsx").startswith(unsaved)
    assert refusal(edited(data, b"</f>", b"</f><v>0</v>"), "cases.xlsx").startswith(unsaved)
    assert load(edited(data, b"</f>", b"</f><v>2</v>"), "cases.xlsx") == [{"id": "a", "sum": "2"}]
    assert load(edited(data, b'<c r="B2"', b'<c r="B2" t="str"'), "cases.xlsx") == [{"id": "a", "sum": ""}]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([*ROWS, ["b", "#N/A"]], "row 3: cell B3 holds the error #N/A"),
        ([*ROWS, ["b", "ho", "note"]], "row 3: column 3 holds 'note'"),
        ([["prompt"], ["hi", "note"], ["ho", "note"]], "row 2: column 2 holds 'note'"),
        ([*ROWS, {"XFD": "far"}], "row 3: a value lies beyond column 1,000"),
        (ROWS[:1], "no cases"),
        ([], "no cases"),
    ],
)
def test_a_doubtful_sheet_is_refused(refusal, rows, cause):
    assert cause in refusal(workbook(rows), "cases.xlsx")


def test_other_files_under_this_extension(refusal):
    assert "not a readable workbook" in refusal(workbook(ROWS)[:-200], "cases.xlsx")
    assert "old .xls file, or has a password" in refusal(b"\xd0\xcf\x11\xe0", "cases.xlsx")
    assert "rename it to .xlsx" in refusal(workbook(ROWS), "cases.csv")


def test_a_zip_bomb_is_refused(refusal):
    data = edited(workbook(ROWS), b"<sheetData>", b"<sheetData>" + b" " * 25_000_000)
    assert "unpacks to 25 MB" in refusal(data, "cases.xlsx")


def test_xml_entities_are_refused(refusal):
    data = edited(workbook(ROWS), b"<worksheet", b'<!DOCTYPE worksheet [<!ENTITY a "b">]><worksheet')
    assert "EntitiesForbidden" in refusal(data, "cases.xlsx")
