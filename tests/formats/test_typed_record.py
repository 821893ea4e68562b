"""Between stored JSON and the typed record, nothing is lost, added or changed."""

import json
from pathlib import Path

import pytest
from support.command import trialrun
from support.records import full_of, result, run_of, trial

from trialrun._results.golden import read_golden, update_golden
from trialrun._results.serialization import encode_record, read_record
from trialrun._results.shards import deferred

RECORD = Path(__file__).parent / "run-record-1.json"
GOLDEN = Path(__file__).parent / "cassette-1/.trialrun/golden/test_recorded.json"
COMMON_GATE_KEYS = {"id", "kind", "outcome", "function", "variant", "reason", "value", "p_value"}


def stored(record):
    return b"".join(encode_record(record))


def test_a_record_of_format_1_is_written_back_whole():
    frozen = json.loads(RECORD.read_bytes())
    for test in frozen["tests"]:
        # The sample is older than this key.
        test["golden"]["orphans"] = {}
    assert json.loads(stored(read_record(RECORD))) == frozen


@pytest.mark.parametrize("text", ["plain", "\ud800 \x00 \u202e é"], ids=["plain", "unprintable"])
def test_a_record_reads_back_as_it_was_written(tmp_path, text):
    content = stored(full_of(text))
    (tmp_path / "run.json").write_bytes(content)
    again = stored(read_record(tmp_path / "run.json"))
    assert json.loads(again) == json.loads(content)
    assert b'"min_score": 1}' in again


@pytest.mark.parametrize("count", [0, 1, 50, 101])
def test_a_record_written_in_pieces_is_one_document(count):
    record = run_of(*(result(f"test_it[{n}]", trial()) for n in range(count)))
    assert [test["case"] for test in json.loads(stored(record))["tests"]] == [str(n) for n in range(count)]


def test_a_gate_has_only_the_keys_of_its_kind():
    record = full_of("text")
    record.gates = [*record.gates[:2], *deferred(record.gates[:1])]
    keys = [gate.keys() ^ COMMON_GATE_KEYS for gate in json.loads(stored(record))["gates"]]
    assert keys == [{"interval", "min_score"}, {"measures"}, set()]


def test_a_damaged_record_names_the_field(project):
    document = json.loads(RECORD.read_bytes())
    document["tests"][1]["trials"][0]["outcome"] = "fine"
    project.write("run.json", json.dumps(document))
    refused = trialrun("report", "run.json")
    assert refused.exit_code == 1
    assert "run.json is missing or damaged (tests[1].trials[0].outcome: Input should be 'passed'" in refused.output


def test_a_golden_file_of_format_1_is_written_back_byte_for_byte(tmp_path):
    update_golden(tmp_path / "golden.json", read_golden(GOLDEN))
    assert (tmp_path / "golden.json").read_bytes() == GOLDEN.read_bytes()


def test_changing_one_baseline_keeps_the_unknown_keys_of_the_others(tmp_path):
    path, document = tmp_path / "golden.json", json.loads(GOLDEN.read_bytes())
    kept, removed, *_ = document["tests"]
    document["tests"][kept]["from_a_later_release"] = 1
    path.write_text(json.dumps(document), encoding="utf-8")
    assert kept in read_golden(path)
    update_golden(path, {removed: None})
    del document["tests"][removed]
    assert json.loads(path.read_bytes()) == document


def test_a_replay_imports_only_what_its_record_holds(project, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    project.write("conftest.py", "import sys\ndef pytest_unconfigure(): print('LOADED', *sys.modules)")
    project.write("test_it.py", "def test_it(llm): assert llm.complete('Hello?')")

    def loaded():
        replay = project.replay("-ptrialrun", fresh_process=True)
        replay.assert_outcomes(passed=1)
        return set(replay.text.partition("LOADED")[2].split())

    project.run("-ptrialrun")
    plain = loaded()
    assert "trialrun._results.record" in plain
    assert plain & {"pydantic", "statistics", "fractions", "trialrun._results.sections", "trialrun._stats"} == set()
    project.replay("-ptrialrun", "--llm-bless")
    blessed = loaded()
    assert "trialrun._results.sections" in blessed
    assert not blessed & {"pydantic", "trialrun._results.gates"}
