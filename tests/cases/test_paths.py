import subprocess
import sys
from pathlib import Path

import pytest

from trialrun import UsageError
from trialrun._cases.load import load_cases


def test_a_missing_file_says_where_it_was_looked_for():
    with pytest.raises(UsageError) as raised:
        load_cases("absent.csv")
    assert f"at {Path(__file__).with_name('absent.csv')}. A relative path is relative to test_paths.py" in str(
        raised.value
    )


def test_a_near_name_is_suggested(tmp_path):
    (tmp_path / "cases.yml").touch()
    with pytest.raises(UsageError, match=r"Did you mean 'cases\.yml'"):
        load_cases(tmp_path / "cases.yaml")


def test_what_is_not_a_case_file(refusal, tmp_path):
    assert "Save it as one of .csv" in refusal("id\na\n", "cases.ods")
    assert "only a workbook has sheets" in refusal("id\na\n", sheet="A")
    assert "git lfs pull" in refusal("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(UsageError, match="not a file"):
        load_cases(tmp_path)


@pytest.mark.slow
def test_without_a_calling_file_the_working_directory_is_used_and_nothing_heavy_is_imported(tmp_path):
    (tmp_path / "cases.csv").write_text("id\na\n")
    code = (
        "import sys; from trialrun._cases.load import load_cases;"
        "print(load_cases('cases.csv'), {'pytest', 'yaml', 'openpyxl'} & set(sys.modules))"
    )
    printed = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert printed.stdout.strip() == "[{'id': 'a'}] set()"


@pytest.mark.slow
def test_importing_the_loader_imports_no_format_library():
    code = "import sys, trialrun._cases.load; print({'charset_normalizer', 'yaml', 'openpyxl'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"
