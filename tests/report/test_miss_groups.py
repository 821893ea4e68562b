"""Grouping misses, from run records built by hand."""

import json
import random
import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
from support.command import trialrun
from support.records import chat, result, run_of, trial

from trialrun._cassettes.line_edits import edits_between
from trialrun._core.misses import Edit, Miss, Recordings, Rerun
from trialrun._report.html.page import render_html
from trialrun._report.markdown import render_markdown
from trialrun._report.misses.commands import command_for
from trialrun._report.misses.groups import find_misses
from trialrun._report.terminal import summary_lines
from trialrun._results.record import Failure
from trialrun._results.serialization import encode

NAMES = [first + last for first in ("Ann", "Bob", "Cy", "Dee") for last in ("", "a", "o", "ie", " van Dam")]
QUESTIONS = ["where is my pan", "can I pay by card", "is the lid included", "why so late", "where do I sign", "help"]
LONG = "and so on, " * 100
PROMPT = "the system prompt"


def errored(failure):
    return replace(trial("error"), calls=[], failure=failure)


def missed(name, *edits, cause="edit", plan=None, trials=1, **facts):
    """Each edit is the old and the new system prompt."""
    found = tuple(each for old, new in edits for each in edits_between({PROMPT: old}, {PROMPT: new}))
    facts = {"stale": Recordings(2, 0.01, 1500) if edits else None, "rerun": Rerun(f"t.py::{name}")} | facts
    failure = Failure(type="CassetteMiss", message="missed", summary="missed", miss=Miss(cause, found, **facts))
    return result(name, *[errored(failure)] * trials, plan=plan)


def sizes(edits, *, name="test_it[{}]"):
    tests = [missed(name.format(number), edit) for number, edit in enumerate(edits)]
    return [len(group.tests) for group in find_misses(run_of(*tests)).groups]


def filled(old, new, values):
    return [(old.format(value), new.format(value)) for value in values]


def said(*tests, **options):
    return re.split(r"\n\n\d+ llm test", "\n".join(summary_lines(run_of(*tests, exit_status=1), **options)))[0]


@pytest.mark.parametrize("name", ["test_it[{}]", "test_{}"])
@pytest.mark.parametrize(
    ("old", "new", "values"),
    [
        ("Customer {} has 30 days", "Customer {} has 14 days", NAMES),
        ("{} has 30 days", "{} has 14 days", NAMES),
        ("Customer {} has 30 days", "Customer {} has 14 days", [name.lower() for name in NAMES]),
        ("Customer {0} has 30 days.\nGreet {0}.", "Customer {0} has 14 days.\nGreet {0}.", NAMES),
        ("Be kind.", "Be kind.\nThe customer is {}.", NAMES),
        ("Be kind.", "Be kind. You speak to {}.", NAMES),
        ("Be kind.\nOrder {} is late.", "Be kind.", range(20)),
        ("Be kind.", "Be kind.\nTopic: {}", QUESTIONS),
        ("Answer this: {}", "Answer this briefly: {}", QUESTIONS),
        ("Tell them {} in 30 words", "Tell them {} in 14 words", QUESTIONS),
        ("Help {} now.", "You are a clerk, and the customer is {}.", NAMES),
        ("顾客{}有30天。", "顾客{}有14天。", ["小明", "王芳", "李雷", "韩梅梅", "张伟"]),
        ("It is 2026-01-05 10:00:00.", "It is 2026-01-06 11:12:{}.", range(10, 30)),
        (LONG + "{} has 30 days, " + LONG, LONG + "{} has 14 days, " + LONG, NAMES),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_one_edit_is_one_group_whatever_value_its_line_holds(old, new, values, name):
    assert sizes(filled(old, new, values), name=name) == [len(values)]


@pytest.mark.parametrize(
    ("old", "new", "values"),
    [
        ("{}", "{} Be brief.", QUESTIONS),
        ("Summarise {}", "Sum up {}", QUESTIONS),
        (
            "{} has 30 days",
            "{} has 14 days",
            [f"{name} on the {tier} plan" for name in NAMES for tier in ("gold", "free")],
        ),
    ],
)
def test_the_cases_of_one_function_may_differ_in_any_text_around_the_changed_words(old, new, values):
    assert sizes(filled(old, new, values)) == [len(values)]


@pytest.mark.parametrize("name", ["test_it[{}]", "test_{}"])
@pytest.mark.parametrize(
    ("one", "other"),
    [
        (("Returns: 30 days", "Returns: 14 days"), ("Returns: 30 days", "Returns: 7 days")),
        (("Returns take 30 days", "Returns take 14 days"), ("Refunds take 30 days", "Refunds take 14 days")),
        (("Dear {}: 30 days", "Dear {}: 14 days"), ("Dear {}: 30 days", "Dear {}: 7 days")),
        (("Customer {} has 30 days", "Customer {} has 14 days"), ("Parcels take 30 days", "Parcels take 14 days")),
        (("Hi.", "Hi.\nAlways give a refund."), ("Hi.", "Hi.\nNever give a refund.")),
        (("Hi.", "Hi.\nPlease greet {} very warmly."), ("Hi.", "Hi.\nPlease greet {} very coldly.")),
        (("Hi.", "Hi.\n" + "word " * 100 + "yes"), ("Hi.", "Hi.\n" + "word " * 100 + "no")),
    ],
    ids=lambda edit: edit[1][:30],
)
@pytest.mark.parametrize("counts", [(10, 10), (19, 1), (1, 1)], ids=str)
def test_two_edits_are_two_groups(one, other, name, counts):
    edits = filled(*one, NAMES[: counts[0]]) + filled(*other, NAMES[-counts[1] :])
    random.Random(0).shuffle(edits)
    assert sizes(edits, name=name) == list(counts)


def test_the_same_change_to_three_rules_of_one_prompt_shows_all_three():
    old = "Returns take 30 days.\nRefunds take 30 days.\nRepairs take 30 days."
    text = said(*(missed(f"test_it[{number}]", (old, old.replace("30", "14"))) for number in range(5)))
    assert [line for line in text.split("\n") if line.startswith("  +")] == [
        f"  + {rule} take 14 days." for rule in ("Returns", "Refunds", "Repairs")
    ]


def test_two_edits_that_hit_overlapping_tests():
    days, tone = ("Customer {} has 30 days", "Customer {} has 14 days"), ("Be kind.", "Be very kind.")
    tests = [missed(f"test_a[{name}]", *filled(*days, [name])) for name in NAMES[:12]]
    tests += [missed("test_b", *filled(*days, ["Bob"]), tone), missed("test_c", tone)]
    assert said(*tests).split("\n") == [
        "14 tests lacked a recording, for 2 reasons.",
        "",
        "(1) In 13 tests, the system prompt changed:",
        "  - Customer Ann has 30 days",
        "  + Customer Ann has 14 days",
        '    Changed: "30" -> "14"',
        '    Differs by test: "Ann", "Anna", "Anno" and 9 more',
        "  1 of them is also in (2).",
        "  Tests: t.py::test_a (12) and t.py::test_b",
        "  Record them with: pytest t.py::test_a t.py::test_b --llm-mode=auto",
        "  Estimate from the old recordings: 26 calls, about $0.13, 20 s.",
        "",
        "(2) In 2 tests, the system prompt changed:",
        "  - Be kind.",
        "  + Be very kind.",
        '    Changed: +"very"',
        "  1 of them is also in (1).",
        "  Tests: t.py::test_b and t.py::test_c",
        "  Record them with: pytest t.py::test_b t.py::test_c --llm-mode=auto",
        "  Estimate from the old recordings: 4 calls, about $0.020, 3 s.",
        "",
        "Record all 14 with: pytest t.py::test_a t.py::test_b t.py::test_c --llm-mode=auto",
        "Estimate from the old recordings: 28 calls, about $0.14, 21 s.",
    ]


def test_the_manuals_example_is_what_a_run_prints():
    tests = []
    for number, name in enumerate(["Ann", "Anna", "Anno", *(f"Bob{n}" for n in range(57))]):
        function, runs = ("test_returns", 1) if number < 40 else ("test_orders", 5)
        (edit,) = filled(*(f"Customer {{}} has {days} days to return an item." for days in (30, 14)), [name])
        rerun = Rerun(f"tests/test_desk.py::{function}[{name}]")
        test = missed(function, edit, plan={"runs": runs}, stale=Recordings(2, 0.000265, 70), rerun=rerun)
        tests.append(replace(test, id=rerun.test, function=f"tests/test_desk.py::{function}"))
    page = (Path(__file__).parents[2] / "docs/reference/cassettes.md").read_text("utf-8")
    assert f"```text\n{said(*tests)}\n```" in page


def test_many_reasons_are_cut_short_unless_verbose():
    tests = [missed(f"test_{number}", ("Wait 0 days", f"Wait {number} days")) for number in range(1, 13)]
    assert "And 2 more reasons, in 2 tests, which -v lists." in said(*tests)
    assert "(12) In 1 test, the system prompt changed:" in said(*tests, verbose=True)


EDIT = ("Be kind.", "Be curt.")


@pytest.mark.parametrize(
    ("tests", "estimate"),
    [
        (
            [missed("test_it", EDIT, trials=3, plan={"runs": 100})],
            "Estimate from the old recordings: 200 calls, about $1.00, 2 min.",
        ),
        (
            [missed("test_it", EDIT, trials=3, plan={"runs": "auto"}, trials_recorded=7)],
            "Estimate from the old recordings: 14 calls, about $0.070, 10 s.",
        ),
        (
            [missed("test_it", EDIT, stale=Recordings(2, 0, 10, 2))],
            "Estimate from the old recordings: 2 calls, cost unknown (no price was recorded), under 1 s.",
        ),
        (
            [missed("test_it", EDIT, stale=Recordings(2, 0.5, 10, 1))],
            "Estimate from the old recordings: 2 calls, about $0.50 plus 1 call of unknown price, under 1 s.",
        ),
        (
            [missed("test_it[new]", cause="no_cassette"), result("test_it[old]", trial("passed", chat(cost=0.25)))],
            "Estimate from the other cases: 1 call, about $0.25, under 1 s.",
        ),
        (
            [missed("test_it", cause="no_cassette")],
            "No estimate of cost or time, as there are no old recordings to go by.",
        ),
        (
            [missed("test_a", EDIT), missed("test_b", cause="no_cassette")],
            "Estimate from the old recordings: 2 calls, about $0.010, 2 s. "
            "That leaves out 1 test with no recording to go by.",
        ),
    ],
)
def test_the_estimate(tests, estimate):
    assert said(*tests).split("\n")[-1].strip() == estimate


def ids(pattern, numbers):
    return [pattern.format(number) for number in numbers]


@pytest.mark.parametrize(
    ("wanted", "others", "words", "caveat"),
    [
        (["t.py::test_a[x y]", "t.py::test_b"], ["t.py::test_a[z]"], ["t.py::test_a[x y]", "t.py::test_b"], ""),
        (ids("t.py::test_a[{}]", range(6000)), ["t.py::test_ab"], ["t.py::test_a"], ""),
        (ids("t.py::TestIt::test_{}", range(60)), ["t.py::test_b"], ["t.py::TestIt"], ""),
        (ids("tests/a/test_{}.py::test_it", range(6000)), ["tests/b/t.py::test_b"], ["tests/a", "-m", "llm"], ""),
        (ids("test_{}.py::test_it", range(60)), [], [".", "-m", "llm"], ""),
        (ids("t.py::test_a[{}]", range(2, 60)), ["t.py::test_a[1]"], ["t.py::test_a", "-k", "not ([1])"], ""),
        (ids("t.py::test_a{}", range(60)), ["t.py::test_b[1]"], ["t.py", "-k", "not (test_b)"], ""),
        (
            ids("t.py::test_a[{}]", range(0, 6000, 2)),
            ids("t.py::test_a[{}]", range(1, 6000, 2)),
            ["t.py::test_a"],
            "That also records 3,000 tests with another cause.",
        ),
    ],
)
def test_the_command_stays_short(wanted, others, words, caveat):
    command = command_for(list(map(Rerun, wanted)), list(map(Rerun, others)), is_shard=False)
    assert (shlex.split(command.line), command.caveat) == (["pytest", *words, "--llm-mode=auto"], caveat)


def test_a_command_says_when_it_takes_in_tests_that_did_not_run():
    wanted = [Rerun(test, within=None, keywords="fast") for test in ids("t.py::test_a[{}]", range(60))]
    assert command_for(wanted, [], is_shard=False) == (
        "pytest t.py::test_a -k fast --llm-mode=auto",
        "That also records whatever is missing in tests that this run left out.",
    )


def test_a_set_that_is_being_blessed_is_recorded_for_blessing():
    plan = {"runs": "auto", "min_score": 0.5}
    assert "--llm-mode=auto\n  Estimate from the old recordings: 2 calls" in said(missed("test_it", EDIT, plan=plan))
    blessing = said(missed("test_it", EDIT, plan=plan | {"blessing": True}))
    assert "--llm-mode=auto --llm-bless\n  Estimate from the old recordings: 10 calls" in blessing


def test_what_a_miss_keeps_is_bounded():
    old, new = ("\n".join(f"{word} {number} " + "x " * 2000 for number in range(100)) for word in ("Old", "New"))
    edits = edits_between({PROMPT: old}, {PROMPT: new})
    assert edits[0] == Edit(PROMPT, "Old 0 x x x x ...", "New 0 x x x x ...")
    assert (len(edits), edits[-1].where) == (25, "76 more lines")


def test_text_stays_text():
    hostile = "``` @team <script>alert(1)</script> \x1b[2J"
    edits = (Edit(f"the tool {hostile}", "a", hostile),)
    tests = [missed(f"test_it[{hostile}{number}]", notes=(hostile,)) for number in range(2)]
    for test in tests:
        test.trials[0].failure.miss = replace(test.trials[0].failure.miss, edits=edits)
    record = run_of(*tests)
    assert "<script>alert" not in render_html(record)
    assert "\x1b" not in said(*tests)
    outside_of_code = render_markdown(record).split("\n````")[::2]
    assert len(outside_of_code) == 3
    assert "@team" not in "".join(outside_of_code)


def test_a_record_from_before_misses_were_data_gives_the_same_groups(tmp_path):
    message = (
        "test_it[{0}] sent a request that isn't recorded, and replay mode makes no live calls.\n{1}\n"
        "Record it with: pytest 't.py::test_it[{0}]' --llm-runs=1 --llm-mode=auto"
    )
    edit = "The nearest recording differs in message 3 (user):\n  - Dear {0}, 30 days\n  + Dear {0}, 14 days"
    found = {name: edit.format(name) for name in NAMES[:2]} | {"new": "There is no cassette at x.json."}
    failures = {
        name: Failure(type="CassetteMiss", message=message.format(name, found[name]), summary="") for name in found
    }
    record = run_of(*(result(f"test_it[{name}]", errored(each)) for name, each in failures.items()), exit_status=1)
    assert "miss" not in json.loads(encode(record))["tests"][0]["trials"][0]["failure"]
    (tmp_path / "run.json").write_text(encode(record))
    assert trialrun("report", tmp_path / "run.json").output.split("\n")[:12] == [
        "3 tests lacked a recording, for 2 reasons.",
        "",
        "(1) In 2 tests, the user messages changed:",
        "  - Dear Ann, 30 days",
        "  + Dear Ann, 14 days",
        '    Changed: "30" -> "14"',
        '    Differs by test: "Ann", "Anna"',
        "  Tests: t.py::test_it[Ann] and t.py::test_it[Anna]",
        "  Record them with: pytest 't.py::test_it[Ann]' 't.py::test_it[Anna]' --llm-runs=1 --llm-mode=auto",
        "  No estimate of cost or time, as there are no old recordings to go by.",
        "",
        "(2) In 1 test, there is no cassette:",
    ]


@pytest.mark.parametrize(("name", "count"), [("test_it[{}]", 2), ("test_{}", 3)])
def test_a_name_with_no_capital_is_a_value_too(name, count):
    edits = filled("会员{}享受九折优惠。", "会员{}享受八折优惠。", ["张伟", "王芳", "李强"][:count])
    assert sizes(edits, name=name) == [count]


def test_a_character_that_two_words_share_does_not_split_the_change():
    assert 'Changed: "三十" -> "十四"' in said(missed("test_it", ("可以在三十天内退货。", "可以在十四天内退货。")))


def test_an_item_added_to_a_list_is_one_change():
    edit = ("Send the electrician for lights and sockets.", "Send the electrician for lights, sockets and fuses.")
    assert 'Changed: " and sockets" -> ", sockets and fuses"\n' in said(missed("test_it", edit))


@pytest.mark.parametrize(("old", "new"), [("hello", "hi"), ("hi", "good morning"), ("hello", "howdy")])
def test_the_cut_in_an_old_records_long_line_is_not_an_edit(old, new):
    def cut(greeting, name):
        return f"Say {greeting} to {name}, {'and mind the closing doors, ' * 9}"[:197] + "..."

    def as_released(number, name):
        lines = ["A miss.", f"The nearest recording differs in {PROMPT}:", f"  - {cut(old, name)}"]
        lines += [f"  + {cut(new, name)}", "Record it with: pytest t.py --llm-mode=auto"]
        return result(f"test_it[{number}]", errored(Failure(type="CassetteMiss", message="\n".join(lines), summary="")))

    text = said(*(as_released(*each) for each in enumerate(NAMES)))
    assert "In 20 tests, the system prompt changed" in text
    assert f'Changed: "{old}" -> "{new}"\n' in text
    assert "only a part of each long line" in text
