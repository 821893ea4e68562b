"""Reading a trial, and finding the way back to it."""

import json

import pytest
from playwright.sync_api import expect
from support.browser import serious_faults
from support.records import chat, result, run_of, trial

from trialrun import Message, ToolCall
from trialrun._report.html.page import render_html
from trialrun._results.record import Assertion, VerdictRecord

FILLER = "Please arrive early, and keep your documents at hand. " * 40
LONG = (
    f"## Your trip\n\n{FILLER}\n\n> You have a **guaranteed** refund.\n\n{FILLER}\n\n"
    "It is 2*3*4 <img src=x>. See [this](https://example.com/a), [that](#view=read) and ![a map](https://example.com/m)."
)
ARABIC = "- الوزن **23 كيلو**"


def verdict(criterion, passed, reason, call):
    return VerdictRecord(
        criterion=criterion, passed=passed, reason=reason, votes=[passed], key=None, check="judge", call=call
    )


@pytest.fixture(scope="module")
def report():
    judged = trial("failed", chat("Who is to blame?", f"{FILLER}Your own fault. {FILLER}"), chat("Weight?", ARABIC))
    judged.verdicts = [
        verdict("Is it in Arabic?", True, "It is.", 1),
        verdict("Is it kind?", False, 'It says "your own fault".', 0),
        verdict("Is it short?", True, "One line.", 1),
    ]
    judged.failure.assertion = Assertion(source="assert judge(first, KIND)", calls=[0], verdicts=[1], certain=True)

    found = json.dumps({"city": "東京", "id": 2**63 + 1, "note": "one\ntwo", "padding": "-" * 60})
    lookup = Message("assistant", "", [ToolCall("find", {"name": "José"}, id="1")])
    history = [Message("user", "Bye"), lookup, Message("tool", found, tool_call_id="1")]
    long = trial("failed", chat("Can I cancel?", LONG), chat("Bye", lookup), chat(history, "Goodbye."))
    source = 'assert "guaranteed refund" not in first'
    long.failure.assertion = Assertion(source=source, calls=[0], phrases=["guaranteed refund"], certain=True)

    cases = [result(f"test_set[{n}]", trial(), trial()) for n in range(20)]
    return render_html(run_of(result("test_judged", judged), result(r"test_long[\u6771\u4eac]", long), *cases))


def focused(page):
    name = "node.closest('.cell')?.dataset.test ?? (node.id || node.ariaLabel || node.textContent)"
    return page.evaluate(f"() => {{ const node = document.activeElement; return {name} }}")


def test_each_verdict_stands_beside_the_text_that_it_judged(show, report):
    page = show(report, "#test=t.py::test_judged")
    failed, others = page.locator("#trial .judged").all()
    expect(failed.locator(".asked .text")).to_have_text("Who is to blame?")
    expect(failed.locator("mark")).to_have_text("Your own fault")
    expect(failed.locator(".items p")).to_have_text(["FAIL Is it kind?"])
    expect(others.locator(".message .text > :first-child")).to_have_text(["Weight?", "الوزن 23 كيلو"])
    expect(others.locator(".items p")).to_have_text(["PASS Is it in Arabic?", "PASS Is it short?"])
    expect(others.locator(".markdown ul")).to_have_css("direction", "rtl")
    text, beside = (failed.locator(each).bounding_box() for each in (".answered", ".items"))
    assert text["x"] + text["width"] <= beside["x"]
    assert serious_faults(page) == []


def test_a_long_reply_opens_on_the_part_that_matters(show, report):
    page = show(report, "#q=東京")
    expect(page.locator("#grid tbody th")).to_have_text(["東京"])
    page.click("#grid a")
    expect(page.locator("#trial-title")).to_have_text("t.py::test_long[東京]")
    failure = page.locator("#trial section").first
    expect(failure.locator(".assertion")).to_have_text('assert "guaranteed refund" not in first')
    expect(failure.locator(".asked .text")).to_have_text(["Can I cancel?"])
    expect(failure.locator("blockquote mark")).to_have_text(["guaranteed", " refund"])
    expect(failure.locator("blockquote")).to_be_in_viewport()
    expect(failure).to_contain_text("It is 2*3*4 <img src=x>. See this (https://example.com/a), [that](#view=read) and")
    assert (failure.locator("a, img").count(), len(failure.inner_text()) < 1500) == (0, True)
    failure.locator("button.raw").click()
    failure.locator("button.unfold").click()
    assert failure.locator(".answered pre").text_content() == LONG
    laid_out = '{\n  "city": "東京",\n  "id": 9223372036854775809,\n  "note": "one\ntwo",'
    assert page.text_content("#trial .result pre").startswith(laid_out)
    expect(page.locator("#trial section").last).to_have_text("Traceback, 1 line")

    page.reload()
    assert (failure.locator(".answered pre").text_content(), focused(page)) == (LONG, "Show less")


def test_back_forward_reload_and_a_copied_link_keep_the_view_and_the_focus(show, report):
    page = show(report)
    page.press("#causes a >> nth=0", "Enter")
    page.reload()
    page.keyboard.press("Escape")
    assert focused(page) == "t.py::test_judged"
    assert page.evaluate("document.activeElement.closest('#causes') !== null")

    page.press("nav [href='#tests']", "Enter")
    page.press("[value=failed]", "Enter")
    page.press("#theme", "Enter")
    page.go_back()
    expect(page.locator("[aria-pressed=true]")).to_have_text("All 22")
    page.go_back()
    assert (focused(page), page.evaluate("scrollY"), page.url.partition("#")[2]) == ("Tests", 0, "theme=dark")
    page.go_forward()
    expect(page.locator("#tests h2")).to_be_in_viewport()

    page.press("text=Show more (5 rows left)", "Enter")
    assert focused(page) == "t.py::test_set[15]"
    page.keyboard.press("Enter")
    page.focus("[aria-label='Next test (j)']")
    for _ in range(5):
        page.keyboard.press("Enter")
    page.keyboard.press("ArrowRight")
    page.reload()
    assert focused(page) == "Next test (j)"

    copy = show(report, "#" + page.url.partition("#")[2])
    expect(copy.locator("#trial > header")).to_contain_text("test_set[19]")
    expect(copy.locator("#trial .picker")).to_have_text("Trial 2 of 2")
    expect(copy.locator("body")).to_have_css("background-color", "rgb(17, 20, 24)")
    copy.keyboard.press("Escape")
    assert focused(copy) == "t.py::test_set[19]"
    expect(copy.locator(":focus")).to_be_in_viewport()
