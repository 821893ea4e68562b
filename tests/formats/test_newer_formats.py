"""A file from a later release is refused by name, with the remedy, and is never overwritten or read as empty."""

import gzip
import re
import shutil

import pytest
from support.command import trialrun
from support.frozen import SAMPLES

from trialrun import CassetteError, UsageError, load_traces
from trialrun._cassettes import documents
from trialrun._cassettes.store import read_cassette
from trialrun._cli import experimenting
from trialrun._results import golden, record
from trialrun._trace import continued


def newer(content):
    return re.sub(rb'"format": ?\d', b'"format": 9', content, count=1)


@pytest.mark.parametrize("ending", ["json", "jsonl"])
def test_a_cassette_and_its_log(tmp_path, ending):
    shutil.copytree(SAMPLES / "cassette-2", tmp_path, dirs_exist_ok=True)
    (path,) = tmp_path.glob(f".trialrun/cassettes/*/test_killed*.{ending}")
    path.write_bytes(newer(path.read_bytes()))
    with pytest.raises(CassetteError, match=rf"\.{ending} has format 9, and this trialrun reads up to 2. Upgrade"):
        read_cassette(path.with_suffix(".json"))


def test_a_golden_file(tmp_path):
    (path := tmp_path / "golden.json").write_bytes(content := newer((SAMPLES / "golden-1-conflicts.json").read_bytes()))
    for use in (golden.read_golden, lambda path: golden.update_golden(path, {"test_kept": None})):
        with pytest.raises(UsageError, match=r"golden\.json has format 9, and this trialrun reads up to 1. Upgrade"):
            use(path)
    assert path.read_bytes() == content


def test_a_trace(tmp_path):
    (path := tmp_path / "trace.jsonl").write_bytes(newer((SAMPLES / "trace-2.jsonl").read_bytes()))
    with pytest.raises(UsageError, match=r"trace\.jsonl, line 1: it has format 9, .* Upgrade"):
        load_traces(path)


@pytest.mark.parametrize("command", ["report", "compare", "trend"])
def test_a_run_record(tmp_path, command):
    content = newer((SAMPLES / "run-record-1.json").read_bytes())
    (path := tmp_path / "run.json").write_bytes(gzip.compress(content) if command == "trend" else content)
    result = trialrun(command, path, *[path] * (command == "compare"))
    assert result.exit_code == 1
    assert re.search(r"run\.json.* has format 9, and this trialrun reads up to 1. Upgrade", result.output)


def test_the_manual_has_each_current_number():
    page = (SAMPLES.parents[1] / "docs/reference/formats.md").read_text(encoding="utf-8")
    stated = {name: int(number) for name, number in re.findall(r"(?m)^\| \[([\w ]+)\]\(#[^|]*\| (\d+)", page)}
    assert stated == {
        "Cassette": documents.FORMAT,
        "Golden file": golden.FORMAT,
        "Trace": continued.CONTINUED_FORMAT,
        "Run record": record.FORMAT,
        "Findings": experimenting._FINDINGS_FORMAT,
    }
