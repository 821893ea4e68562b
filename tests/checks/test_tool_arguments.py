"""A check on an argument is true of the value that the tool received, or says why it cannot be."""

import copy
import dataclasses
import datetime as dt
import enum
import re
from decimal import Decimal
from typing import Annotated, Literal
from unittest.mock import ANY
from uuid import UUID

import pytest
from pydantic import AfterValidator, BaseModel, Field

from trialrun import MISSING, Agent, ToolCall, Trace, TrialrunWarning, UsageError, mock_llm
from trialrun._runtime.context import reconfigured


class Reason(enum.Enum):
    FRAUD = "fraud"
    LATE = "late"


class Line(BaseModel):
    sku: int
    why: Reason
    gift: bool = False
    parts: list["Line"] = []


@dataclasses.dataclass
class Address:
    city: str


class Opaque:
    pass


def refund(
    reason: Reason,
    day: dt.date,
    at: dt.datetime,
    amount: Decimal,
    ref: UUID,
    to: Address,
    lines: list[Line],
    tags: set[str],
    counts: dict[int, bool],
    code: Annotated[str, AfterValidator(str.upper)],
    size: Annotated[int, Field(ge=1)] = 1,
    how: Literal["card", "cash"] | None = None,
    notify: bool = True,
) -> str:
    lines.clear()
    return "done"


SENT = {
    "reason": "fraud",
    "day": "2026-03-05",
    "at": "2026-03-05T10:00:00Z",
    "amount": "19.90",
    "ref": str(UUID(int=7)),
    "to": {"city": "Oslo"},
    "lines": [{"sku": "1", "why": "late", "gift": "yes"}],
    "tags": ["b", "a"],
    "counts": {"1": 1},
    "code": "ab",
    "size": "02",
}


def run(*calls):
    with mock_llm(list(calls), "Done."):
        return Agent(tools=[refund]).run("Refund it.")


@pytest.fixture
def result():
    result = run(ToolCall("refund", SENT))
    assert result.tool_calls[0].result == "done"
    return result


@pytest.fixture(params=["our agent", "another agent"])
def trace(request, result):
    """Of another agent, only the JSON and the schema are known."""
    call = {"role": "assistant", "tool_calls": [{"name": "refund", "args": SENT}]}
    return (
        result if request.param == "our agent" else Trace.from_messages([call], tools=[vars(result.calls[0].tools[0])])
    )


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("reason", Reason.FRAUD, Reason.LATE),
        ("reason", "fraud", "late"),
        ("day", dt.date(2026, 3, 5), dt.date(2026, 3, 6)),
        ("at", dt.datetime(2026, 3, 5, 10, tzinfo=dt.UTC), dt.datetime(2026, 3, 5, 11, tzinfo=dt.UTC)),
        ("amount", Decimal("19.9"), Decimal("19.91")),
        ("ref", UUID(int=7), UUID(int=8)),
        ("to", Address("Oslo"), Address("Bergen")),
        ("to", {"city": re.compile("^O")}, {"city": lambda city: city == "Bergen"}),
        ("lines", [Line(sku=1, why=Reason.LATE, gift=True)], [Line(sku=1, why=Reason.LATE)]),
        ("lines", [{"sku": 1, "why": Reason.LATE, "gift": True, "parts": MISSING}], [{"sku": 1, "why": "late"}]),
        ("lines", SENT["lines"], []),
        ("tags", {"a", "b"}, {"a"}),
        ("counts", {1: True}, {1: False}),
        ("size", 2, 3),
        ("size", pytest.approx(2.0), pytest.approx(3.0)),
        ("code", ANY, "other"),
        ("how", MISSING, "card"),
        ("size", int, MISSING),
    ],
)
def test_a_value_matches_in_the_form_that_the_tool_takes(trace, name, right, wrong):
    assert trace.called("refund", **{name: right})
    assert trace.called_in_order(ToolCall("refund", {name: right}))
    assert trace.called_exactly(ToolCall("refund", {name: right}), ordered=False)
    assert not trace.called("refund", **{name: wrong})


def test_a_class_matches_what_the_tool_would_get(trace):
    assert trace.called("refund", reason=Reason, day=dt.date, to=Address, lines=[Line])
    assert not trace.called("refund", code=UUID)


def test_our_agent_knows_exactly_what_its_function_got(result):
    assert result.called("refund", code="AB", amount=19.9, at="2026-03-05T11:00:00+01:00", tags=["a", "b"])
    assert result.tool_calls[0].args == SENT


def test_a_predicate_may_be_written_for_either_form(result):
    assert result.called("refund", day=lambda day: day.startswith("2026"), to=lambda to: to["city"] == "Oslo")
    assert result.called("refund", day=lambda day: day > dt.date(2026, 1, 1), to=lambda to: to.city == "Oslo")
    assert result.called("refund", lines=lambda lines: Line(sku=1, why=Reason.LATE, gift=True) in lines)
    assert result.called("refund", day=lambda day: day == dt.date(2026, 3, 5))
    with pytest.warns(TrialrunWarning, match="True for 'fraud', which the model sent, and False for"):
        assert result.called("refund", reason=lambda reason: reason == Reason.FRAUD.value)


def test_a_predicate_that_names_an_enum_is_asked_about_its_member(trace):
    assert trace.called("refund", reason=lambda reason: reason is Reason.FRAUD)
    assert not trace.called("refund", reason=lambda reason: reason != Reason.FRAUD)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"reason": "frad"}, r"reason as one of \['fraud', 'late'\]"),
        ({"how": "crad"}, "how as one of"),
        ({"lines": [{"sku": 1, "why": "lat"}]}, r"lines\[0\].why as one of"),
        ({"lines": [{"sku": 1, "why": "late", "parts": [{"sku": "x", "why": "late"}]}]}, r"parts\[0\].sku as integer"),
        ({"lines": [{"sku": 1}]}, r"requires lines\[0\].why"),
        ({"to": {"cty": "Oslo"}}, "Did you mean 'city'"),
        ({"to": Line(sku=1, why=Reason.LATE)}, "has no argument 'to.sku'"),
        ({"to": "Oslo"}, "to as object"),
        ({"size": 0}, "size with minimum 1"),
        ({"size": 1.5}, "size as integer"),
        ({"size": dt.date(2026, 3, 5)}, "size as integer"),
        ({"day": "5 March"}, "day as a date"),
        ({"at": dt.date(2026, 3, 5)}, "at as a date-time"),
        ({"at": dt.datetime(2026, 3, 5, 10)}, "Only one has a time zone"),
        ({"code": None}, "use MISSING"),
        ({"code": MISSING}, "requires code"),
        ({"hw": MISSING}, "Did you mean 'how'"),
        ({"code": Opaque()}, "cannot be compared"),
        ({"code": Opaque}, "cannot be compared"),
    ],
)
def test_a_value_that_could_never_match_is_refused(trace, args, message):
    with pytest.raises(UsageError, match=message):
        trace.called("refund", **args)


def test_what_a_model_sent_against_the_schema_can_be_looked_for():
    assert run(ToolCall("refund", {"reason": "frad", "size": 0})).called("refund", reason="frad", size=0, day=MISSING)


def test_a_default_does_not_match_but_is_not_passed_over_in_silence(trace):
    assert not trace.called("refund", notify=False)
    with pytest.warns(TrialrunWarning, match="left notify out, but the tool may take that for True"):
        assert not trace.called("refund", notify=True)
    with reconfigured(strict=True), pytest.raises(UsageError, match="llm_strict"):
        trace.called_in_order(ToolCall("refund", {"notify": True}))


def find(arguments):
    return Trace.from_messages([{"role": "assistant", "tool_calls": [{"name": "find", "args": arguments}]}])


def test_a_number_for_text_is_not_passed_over_in_silence():
    with pytest.warns(TrialrunWarning, match="sent id as 7, but the tool may take that for '7'"):
        assert not find({"id": 7}).called("find", id="7")


@pytest.mark.parametrize("ordered", [True, False])
def test_strict_fails_on_an_argument_that_was_not_named(ordered):
    def exactly(**args):
        return find({"q": "a", "all": None}).called_exactly(ToolCall("find", args), ordered=ordered, strict=True)

    assert exactly(q=str, all=None, limit=copy.deepcopy(MISSING))
    assert not exactly(q="a", all=MISSING)
    assert not exactly(q="a")
    assert exactly().reason == "expected find(), with no other arguments; got find(q='a', all=None)"


def test_garbled_arguments_show_nothing():
    trace = find('{"q": "a"')
    assert trace.called("find")
    assert not trace.called_exactly("find", strict=True)
    for wanted in ("a", MISSING):
        with pytest.raises(UsageError, match="garbled"):
            trace.called("find", q=wanted)
