"""Stored data keeps opening. A failure here is a break for users: fix the code, never the samples."""

import runpy
import shutil
from pathlib import Path

from trialrun._cassettes.store import read_cassette
from trialrun._runtime.context import configured

SAMPLE = Path(__file__).parent / "cassette-2"


def files(folder):
    return {path.name: path.read_bytes() for path in folder.glob(".trialrun/cassettes/*/*")}


def test_cassettes_of_format_2_still_match(project, forget_keys):
    forget_keys()
    shutil.copytree(SAMPLE, project.path, dirs_exist_ok=True)
    (project.path / "recorded.py").rename(project.path / "test_recorded.py")
    project.replay("--llm-prune").assert_outcomes(passed=5)
    project.run("-k", "not killed").assert_outcomes(passed=4)
    assert files(project.path) == files(SAMPLE)


def test_every_form_of_format_2_still_unpacks():
    sent = runpy.run_path(str(SAMPLE / "recorded.py"))

    def requests(pattern):
        (path,) = SAMPLE.glob(f".trialrun/cassettes/*/{pattern}*.json")
        with configured(chosen_mode="replay"):
            return [stored.whole()["request"] for stored in read_cassette(path)[1].values()]

    assert requests("*-Bo-")[0]["messages"][0]["content"] == f"You serve Bo.\n{sent['RULES']}"
    first, second, *again = requests("test_a_conversation")
    assert (again, second["messages"][:2], second["tools"]) == ([first, second], first["messages"], sent["TOOLS"])
    assert second["messages"][-1]["content"] == "two\nlines"
    (picture,) = requests("picture")
    assert picture["messages"][0]["content"][1]["image_url"]["url"] == f"data:image/png;base64,{sent['PICTURE']}"
    assert picture["logit_bias"] == {"$lines": 1}


def test_the_marks_of_format_2_still_count(project):
    shutil.copytree(SAMPLE.with_name("cassette-2-marks"), project.path, dirs_exist_ok=True)
    (project.path / "recorded.py").rename(project.path / "test_recorded.py")
    result = project.replay("--llm-strict")
    result.assert_outcomes(passed=6)
    for said in ("down never answered", "was cancelled before its reply", "test_luck passed on the second recording"):
        assert said in result.text
