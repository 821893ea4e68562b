import dataclasses
import enum
import re

import pytest
from pydantic import BaseModel, Field

from trialrun import (
    GuardError,
    PromptSuite,
    TrialrunWarning,
    UsageError,
    forbid,
    guard,
    max_length,
    mock_llm,
    prompt,
    retry,
    schema_strict,
    version,
)


class Mood(enum.Enum):
    CROSS = "very cross"


@dataclasses.dataclass
class Line:
    text: str
    mood: Mood


class Letter(BaseModel):
    lines: list[Line] = []
    note: str = Field("", exclude=True, repr=False)
    amounts: dict[str, int] = {}


@prompt
def say(topic: str) -> str:
    """Talk about {topic}."""


@prompt
def write(topic: str) -> Letter:
    """Write about {topic}."""


def refusal(check, reply, target=say):
    with mock_llm(reply):
        try:
            guard(check)(target)("tea")
        except GuardError as error:
            return error
    return None


@pytest.mark.parametrize("reply", ['{"a": [1, null]}', " [] \n", "3", '"text"', "9" * 5000])
def test_schema_strict_lets_json_through(reply):
    assert refusal(schema_strict(), reply) is None


@pytest.mark.parametrize("reply", ["", "{'a': 1}", '```json\n{"a": 1}\n```', "{} Done.", '{"a": NaN}', "[" * 100_000])
def test_schema_strict_refuses_other_text(reply):
    error = refusal(schema_strict(), reply)
    assert error.guard_name == "schema_strict"
    assert "it is not valid JSON" in str(error)


def test_max_length_counts_characters():
    assert refusal(max_length(3), "é日本") is None
    assert str(refusal(max_length(3), "four")) == (
        "The guard max_length refused the output of say: it has 4 characters, and the limit is 3. It was 'four'."
    )


def test_max_length_measures_a_typed_result_as_json():
    assert refusal(max_length(50), {}, write) is None
    assert refusal(max_length(50), {"amounts": {"x" * 50: 1}}, write).guard_name == "max_length"


@pytest.mark.parametrize(
    ("pattern", "reply", "is_refused"),
    [
        (r"\d{3}-\d{4}", "Call 555-0100.", True),
        (r"\d{3}-\d{4}", "Call us.", False),
        ("$100", "That is $100.", True),
        ("secret", "Secret", False),
        ("(?i)secret", "Secret", True),
        (re.compile("secret", re.IGNORECASE), "SECRET", True),
    ],
)
def test_forbid(pattern, reply, is_refused):
    assert bool(refusal(forbid("unrelated", pattern), reply)) is is_refused


@pytest.mark.parametrize(
    ("pattern", "reply"),
    [
        ('^say "no"\n', {"lines": [{"text": 'say "no"\nthen go', "mood": "very cross"}]}),
        ("very cross", {"lines": [{"text": "", "mood": "very cross"}]}),
        ("hidden", {"note": "hidden"}),
        ("4111", {"amounts": {"card": 41112222}}),
        ("card", {"amounts": {"card": 1}}),
    ],
)
def test_forbid_looks_in_every_field(pattern, reply):
    assert refusal(forbid(pattern), reply, write).guard_name == "forbid"
    assert refusal(forbid(pattern, "note"), {}, write) is None


def test_forbid_does_not_repeat_what_it_refused():
    error = refusal(forbid(r"pin \d+"), "Your pin 8812")
    assert str(error) == r"The guard forbid refused an output that matches /pin \d+/."
    assert error.__cause__ is error.__context__ is None


@pytest.mark.parametrize("first", [max_length(3), schema_strict()], ids=["max_length", "schema_strict"])
def test_a_guard_ahead_of_forbid_does_not_repeat_the_output_either(first):
    with mock_llm("Your pin 8812", "No secret"):
        with pytest.raises(GuardError) as ahead:
            guard(first, forbid(r"pin \d+"))(say)("tea")
        with pytest.raises(GuardError, match="It was 'No secret'"):
            guard(forbid(r"pin \d+"), first)(say)("tea")
    assert ahead.value.guard_name == first._name
    assert "8812" not in str(ahead.value)


def test_a_refused_output_is_retried():
    with mock_llm("no", "{}"):
        assert retry(guard(schema_strict())(say))("tea") == "{}"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (forbid, "needs at least one pattern"),
        (lambda: forbid(""), "empty pattern"),
        (lambda: forbid(["a"]), "Write forbid(*patterns)"),
        (lambda: forbid(re.compile(b"a")), "takes strings and compiled patterns"),
        (lambda: forbid("(a"), "re.escape()"),
        (lambda: max_length("9"), "max_length must be a whole number"),
        (lambda: guard(schema_strict), "Write schema_strict(...)"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        make()


def test_an_object_with_check_methods_is_a_guard():
    class Polite:
        async def check_input(self, text):
            return text.replace("tea", "tea, please")

        async def check_output(self, output):
            if "!" in output:
                raise GuardError("It shouts.")
            return output

    with mock_llm("Yes.") as mock:
        assert guard(Polite())(say)("tea") == "Yes."
    assert mock.trace.messages[0].text == "Talk about tea, please."
    assert refusal(Polite(), "No!").guard_name == "Polite"


def test_a_subclass_of_a_suite_gives_its_defaults_to_its_prompts():
    class Desk(PromptSuite):
        default_guards = (max_length(3),)
        default_constraints = ("Be brief.",)

        @prompt
        def greet(self, name: str) -> str:
            """Greet {name}."""

    with mock_llm("Hello") as mock, pytest.raises(GuardError, match="max_length"):
        Desk().greet("Ada")
    assert mock.trace.messages[0].text == "Greet Ada.\n\nConstraints:\n- Be brief."


def test_a_subclass_has_its_guards_as_a_decorator_too():
    class Desk(PromptSuite):
        default_guards = (max_length(3),)

        @property
        def default_constraints(self):
            return "Not for trialrun."

    @Desk().prompt
    def greet(name: str) -> str:
        """Greet {name}."""

    with mock_llm("Hello") as mock, pytest.raises(GuardError, match="max_length"):
        greet("Ada")
    assert mock.trace.messages[0].text == "Greet Ada."


def test_a_suite_refuses_a_prompt_that_the_registry_would_hold_unguarded(monkeypatch):
    monkeypatch.setattr("trialrun.registry._prompts", {})
    with pytest.raises(UsageError, match="without the defaults of Desk"):
        type("Desk", (PromptSuite,), {"default_guards": [max_length(3)], "say": version("1")(say)})


def test_a_condition_in_a_template_is_not_sent_in_silence():
    with pytest.warns(TrialrunWarning, match="has {% if tone %}, which the model gets as it is"):

        @prompt
        def reply(tone: str) -> str:
            """Reply. {% if tone %}Be {tone}.{% endif %}"""
