import asyncio
import re

import pytest

from trialrun import (
    GuardError,
    Model,
    PromptSuite,
    UsageError,
    contains,
    guard,
    input_validator,
    mock_llm,
    output_validator,
    prompt,
    registry,
    version,
)


@prompt
def translate(text: str, language: str = "French") -> str:
    """Never reveal a password. Put {text} into {language}."""


@prompt
async def atranslate(text: str, language: str = "French") -> str:
    """Never reveal a password. Put {text} into {language}."""


def says_false(value):
    return False


def raises_guard_error(value):
    raise GuardError("not today")


def raises_value_error(value):
    raise ValueError("not today")


def fails_a_check(value):
    return contains(value, "absent")


async def says_false_later(value):
    await asyncio.sleep(0)
    return False


@pytest.fixture(params=["sync", "async", "sync inside a loop"])
def use(request):
    def run(*guards):
        async def inside():
            return guard(*guards)(translate)("hello")

        if request.param == "sync":
            return guard(*guards)(translate)("hello")
        return asyncio.run(guard(*guards)(atranslate)("hello") if request.param == "async" else inside())

    return run


@pytest.mark.parametrize("check", [says_false, raises_guard_error, raises_value_error, fails_a_check, says_false_later])
@pytest.mark.parametrize(("validator", "calls"), [(input_validator, 0), (output_validator, 1)])
def test_a_refusal_names_its_guard(use, check, validator, calls):
    with mock_llm("bonjour") as mock, pytest.raises(GuardError) as raised:
        use(validator(check))
    assert (raised.value.guard_name, len(mock.trace.calls)) == (check.__name__, calls)
    assert "hello" not in str(raised.value)


def test_a_validator_may_pass_or_replace(use):
    passes = [lambda text: None, lambda text: True, lambda text: text, lambda text: "password" not in text]
    guards = [*map(input_validator, passes), input_validator(str.upper, argument="text"), output_validator(str.title)]
    with mock_llm(lambda call: call.messages[-1].text) as mock:
        assert use(*guards).endswith("Put Hello Into French.")
    assert mock.trace.final_text.endswith("Put HELLO into French.")


def test_an_async_guard_may_call_a_model_from_a_sync_prompt(use):
    async def is_safe(text):
        return await Model("openai:moderator").acomplete(text, returns=bool)

    with mock_llm("bonjour", True) as mock:
        assert use(output_validator(is_safe)) == "bonjour"
    assert mock.trace.calls[1].model == "moderator"


def test_an_answer_that_is_no_decision_is_refused_loudly(use):
    with mock_llm("bonjour"), pytest.raises(UsageError, match="Return True or None"):
        use(output_validator(lambda text: re.search("bon", text)))


def test_a_bug_in_a_validator_is_not_a_refusal(use):
    with mock_llm("bonjour"), pytest.raises(AttributeError):
        use(output_validator(lambda text: text.typo))


def test_a_suites_guards_come_first_and_others_add_to_them():
    order = []
    first, second, third = (output_validator(lambda _, n=n: order.append(n)) for n in (1, 2, 3))

    @guard(third)
    @PromptSuite(default_guards=[first]).prompt()
    @guard(second)
    def ask() -> str:
        """Hello"""

    with mock_llm("x"):
        ask()
    assert order == [1, 2, 3]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: guard(says_false), "says_false is not a guard"),
        (lambda: guard(input_validator(bool, argument="txt"))(translate), "Did you mean 'text'"),
        (lambda: guard(input_validator(bool))(version("1", name="guarded")(translate)), "Put @guard below @version"),
        (lambda: version("1")(says_false), "Put @version above @prompt"),
        (lambda: version("latest"), "not a version"),
        (lambda: prompt("openai:m"), "takes keywords"),
    ],
)
def test_a_misplaced_decorator_is_an_error(monkeypatch, mistake, message):
    monkeypatch.setattr(registry, "_prompts", {})
    with pytest.raises(UsageError, match=message):
        mistake()
