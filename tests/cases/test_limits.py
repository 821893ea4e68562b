import pytest

from trialrun import UsageError
from trialrun._cases.limits import MAX_COLUMNS, MAX_DEPTH, MAX_FILE_BYTES
from trialrun._cases.load import load_cases


def nested(depth):
    """A file with one case, which counts as the first level."""
    return '[{"a": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}]"


@pytest.mark.parametrize("name", ["cases.json", "cases.yaml"])
def test_nesting(load, refusal, name):
    assert len(load(nested(MAX_DEPTH), name)) == 1
    assert "nested more than 100 levels" in refusal(nested(MAX_DEPTH + 1), name)
    assert "nested more than 100 levels" in refusal(nested(200_000), name)


def test_nesting_through_aliases(refusal):
    content = "- a: &n0 []\n" + "".join(f"- a: &n{n + 1} [*n{n}]\n" for n in range(2 * MAX_DEPTH))
    assert "line 100: values are nested" in refusal(content, "cases.yaml")


@pytest.mark.parametrize(("seed", "levels"), [("x", 12), ("x" * 100_000, 4)], ids=["values", "characters"])
def test_an_alias_bomb(refusal, seed, levels):
    rungs = "".join(f"- a: &n{n + 1} [{f'*n{n}, ' * 10}]\n" for n in range(levels))
    assert "aliases expand past the limit" in refusal(f"- a: &n0 {seed}\n{rungs}", "cases.yaml")


def test_file_size(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(UsageError, match="larger than 200 MB"):
        load_cases(tmp_path / "huge.csv")


def test_columns(refusal):
    row = ",".join(f"c{n}" for n in range(MAX_COLUMNS + 1))
    assert "more than 1,000 columns" in refusal(f"{row}\n{row}x\n")


def test_cases(load, refusal, monkeypatch):
    monkeypatch.setattr("trialrun._cases.load.MAX_CASES", 2)
    assert len(load("id\na\nb\n")) == 2
    assert "line 4: more than 2 cases" in refusal("id\na\nb\nc\n")


def test_cells(refusal, monkeypatch):
    monkeypatch.setattr("trialrun._cases.tables.MAX_CELLS", 3)
    assert "line 3: more than" in refusal("id,input\na,x\nb,y\n")
