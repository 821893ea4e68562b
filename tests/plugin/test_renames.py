"""A baseline goes on guarding a test whose id has changed, also where its requests have changed too."""

import json

import pytest

SET = """
    @pytest.mark.llm(min_score=0)
    @cases([{"q": f"Question {n}", "COLUMN": 1} for n in range(12)])
    def test_set(llm, case): assert llm.complete(case["q"], system="v1") == "yes"
"""
JUDGED = """
    @pytest.mark.parametrize(PARAMETERS)
    def test_it(llm, ARGUMENTS):
        judge(llm.complete("Help?", system=system_prompt), "Is it polite?", model="openai:judge")
"""


def blessed(project):
    return list(json.loads((project.path / ".trialrun/golden/test_it.json").read_bytes())["tests"])


def gate(project):
    return next(each for each in project.record["gates"] if each["kind"] == "baseline")


@pytest.fixture
def suite(project, provider):
    provider.default = "yes"
    project.tests(SET)
    project.run("--bless")
    project.edit("v1", "v2")
    return project


@pytest.mark.parametrize(
    ("old", "new", "is_paired"),
    [
        ('"COLUMN": 1', '"COLUMN": 1, "note": "Longer than any question", "tag": n', True),
        ('"COLUMN": 1', '"COLUMN": 1, "id": f"case-{n}"', True),
        ("COLUMN", "renamed", False),
        ("test_set", "test_renamed", False),
    ],
    ids=["new columns", "new ids", "renamed column", "renamed function"],
)
def test_the_gate_still_tells_a_fall_from_none(suite, provider, old, new, is_paired):
    suite.edit(old, new)
    assert (suite.run().ret, gate(suite)["outcome"]) == (0, "passed")
    assert ("12 cases with new ids compared as a whole" in gate(suite)["reason"]) != is_paired
    provider.default = "no"
    assert (suite.run("--llm-mode=live").ret, gate(suite)["outcome"], gate(suite)["value"]) == (1, "failed", -1)


def test_a_selection_is_not_held_to_the_baselines_of_other_cases(suite, provider):
    suite.edit("COLUMN", "renamed")
    provider.default = "no"
    assert suite.run("-k", "not question-11").ret == 0
    assert "11 cases with new ids left out" in gate(suite)["reason"]


def test_a_baseline_that_cannot_be_paired_is_an_error_when_strict(suite):
    suite.edit("COLUMN", "renamed")
    result = suite.run("--llm-strict")
    result.assert_outcomes(errors=12)
    assert "there is one for test_set that no test owns" in result.text
    assert [suite.run("--llm-strict", *flags).ret for flags in (["--bless", "--llm-prune"], [])] == [0, 0]


def test_each_variant_is_compared_with_its_own_baselines(project, provider):
    project.tests("""
        @pytest.mark.llm(min_score=0)
        @pytest.mark.parametrize("version", ["good", "bad"])
        @pytest.mark.parametrize("n", range(10))
        def test_set(llm, version, n): assert "good" in llm.complete(version)
    """)
    project.run("--bless")
    project.edit("range(10)", "range(10, 20)")
    assert project.run().ret == 0
    assert [each["value"] for each in project.record["gates"] if each["kind"] == "baseline"] == [0, 0]


def test_pruning_keeps_a_renamed_baseline_and_blessing_moves_it(suite):
    before = blessed(suite)
    suite.edit('"COLUMN": 1', '"COLUMN": 1, "id": n')
    suite.run("--llm-prune")
    assert blessed(suite) == before
    suite.run("--bless")
    assert sorted(blessed(suite)) == sorted(f"test_set[{n}]" for n in range(12))


@pytest.mark.parametrize(
    ("names", "values"),
    [
        ("prompt_name, system_prompt", [("desk", "Be kind.\nSay grüß Gott."), ("desk-2", "Be brief.")]),
        ("system_prompt", ["Be kind.\nSay grüß Gott.", "Be brief."]),
    ],
)
def test_an_edited_prompt_is_held_to_its_baseline(project, provider, names, values):
    def answer(seen):
        is_rude = "rude" in json.dumps(seen.body)
        if seen.body["model"] == "judge":
            return {"reason": "So it is.", "verdict": "FAIL" if is_rude else "PASS"}
        return "rude" if is_rude else "Gladly"

    provider.default = answer
    project.tests(JUDGED.replace("PARAMETERS", f"{names!r}, {values!r}").replace("ARGUMENTS", names))
    project.run("--bless")
    project.edit("kind", "rude")
    project.edit("brief", "very brief")
    result = project.run()
    result.assert_outcomes(passed=1, failed=1, warnings=0)
    assert "A blessed PASS no longer holds" in result.text
    assert [each["outcome"] for each in project.record["tests"]] == ["failed", "passed"]
