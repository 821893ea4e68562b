"""Run records as the nightly workflow keeps them. On a failure, fix the code, never the samples."""

import dataclasses
import gzip
import json

import pytest
from support.command import trialrun
from support.frozen import SAMPLES, as_in, paths_in

from trialrun._core import misses
from trialrun._results import plans, record, sections
from trialrun._results.serialization import encode_record, read_record

BRANCH = SAMPLES / "records-1"
KEPT = {path.name: json.loads(gzip.decompress(path.read_bytes())) for path in sorted(BRANCH.glob("*.gz"))}
# The file of a night on which pytest wrote no record holds only the time.
RECORDS = {name: document for name, document in KEPT.items() if "format" in document}


@pytest.mark.parametrize("name", RECORDS)
def test_it_is_read_whole_and_every_report_is_made_from_it(name, tmp_path):
    frozen, path = RECORDS[name], tmp_path / "run.json"
    path.write_text(json.dumps(frozen), encoding="utf-8")
    assert as_in(frozen, json.loads(b"".join(encode_record(read_record(path))))) == frozen
    reports = [f"--{kind}={tmp_path / kind}" for kind in ("html", "markdown", "csv")]
    assert trialrun("report", path, *reports).exit_code == frozen["exit_status"]
    assert all((tmp_path / kind).stat().st_size for kind in ("html", "markdown", "csv"))


def test_every_key_that_can_be_written_is_in_a_sample():
    """A new key needs a new sample, as it is kept for ever."""
    first = json.loads((SAMPLES / "run-record-1.json").read_bytes())
    sampled = {path.rpartition(".")[2] for path in paths_in([first, *RECORDS.values()])}
    parts = [each for module in (record, sections, plans, misses) for each in vars(module).values()]
    keys = {field.name for each in parts if dataclasses.is_dataclass(each) for field in dataclasses.fields(each)}
    assert keys - sampled == set()


def test_the_trend_reads_the_branch(tmp_path):
    result = trialrun("trend", BRANCH, "--html", tmp_path / "trend.html")
    assert result.exit_code == 0
    assert f"\n{len(RECORDS)} runs, " in result.output
    assert "missing (1 run)" in result.output
