import asyncio
import dataclasses
import enum
import inspect
import subprocess
import sys
import textwrap
from typing import Annotated, Literal

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trialrun import Model, ParseError, PromptSuite, TrialrunWarning, UsageError, chain, mock_llm, prompt
from trialrun._prompts.template import Template


class Team(enum.Enum):
    BILLING = "billing"


class Ticket(pydantic.BaseModel):
    team: Team


@dataclasses.dataclass
class Order:
    id: str
    total: float


def returning(returns):
    def ask(text):
        """Say {text}"""

    ask.__annotations__["return"] = returns
    return prompt(ask)


@pytest.mark.parametrize(
    ("returns", "reply", "value"),
    [
        (str, "hello", "hello"),
        (bool, "No.", False),
        (int, {"value": 4}, 4),
        (float, "0.5", 0.5),
        (Literal["a", "b"], "b", "b"),
        (Team, Team.BILLING, Team.BILLING),
        (Ticket, 'See [1]: {"team": "billing"}', Ticket(team="billing")),
        (Order, Order("7", 1.5), Order("7", 1.5)),
        (list[Ticket], [{"team": "billing"}], [Ticket(team="billing")]),
        (Ticket | None, None, None),
        ("list[Order]", [], []),
    ],
)
def test_the_return_type_is_what_comes_back(returns, reply, value):
    with mock_llm(reply):
        assert returning(returns)("x") == value


@pytest.mark.parametrize(
    ("returns", "reply"),
    [
        (int, "On a scale of 1 to 5, I give 4"),
        (list[Ticket], [{"bad": 1}]),
        (Annotated[int, pydantic.Field(le=5)], 9),
    ],
)
def test_a_reply_that_does_not_fit_raises_and_is_still_counted(returns, reply):
    ask = returning(returns)
    with mock_llm(reply), pytest.raises(ParseError):
        ask("x")
    assert ask.last_stats.calls == 1


def test_it_works_in_production_with_real_stats(provider):
    @prompt(model="openai:gpt-5-mini", system="Be brief.")
    async def greet(name: str, mood: str = "glad") -> str:
        """Greet {name}.

        Be {mood}.
        """

    assert greet.last_stats is None
    assert asyncio.run(greet("Ada")) == "echo: Greet Ada.\n\nBe glad."
    assert provider.seen[0].request.messages[0].text == "Be brief."
    stats = greet.last_stats
    assert (stats.input_tokens, stats.output_tokens, stats.cost, stats.ms > 0) == (100, 20, 0.000065, True)
    assert list(inspect.signature(greet).parameters) == ["name", "mood"]
    with pytest.raises(UsageError, match=r"greet\(...\) was not awaited"):
        assert greet("Ada")
    with pytest.raises(TypeError, match=r"greet\(\): missing a required argument: 'name'"):
        greet.render()


def test_with_model_keeps_sampling_settings_but_never_the_key_or_address(provider):
    ask = returning(str).with_model(
        Model("openai:a", temperature=0, api_key="sk-for-openai-only", base_url=provider.url)
    )
    ask.with_model("anthropic:b")("x")
    ask.with_model(Model(max_tokens=5))("x")
    other, same = provider.seen
    assert (other.request.model, other.request.params["temperature"]) == ("b", 0)
    assert "openai-only" not in str(other.headers)
    assert (same.request.model, same.request.params) == ("a", {"temperature": 0, "max_tokens": 5})
    assert ask.last_stats is None


def test_the_default_model_serves_only_prompts_that_name_none(project):
    project.tests('''
        @prompt
        def plain() -> str: """Hello"""
        @prompt(model="openai:own")
        def named() -> str: """Hello"""
        def test_it(trace):
            plain(), named()
            assert [call.model for call in trace.calls] == ["flag", "own"]
    ''')
    project.run("--llm-model=openai:flag").assert_outcomes(passed=1)
    project.replay("--llm-model=openai:flag").assert_outcomes(passed=1)


def test_render_shows_constraints_and_the_schema():
    suite = PromptSuite(default_constraints=["Be kind.", "Keep {braces}."], model="openai:m")

    @suite.prompt
    def route(email: str) -> Ticket:
        """Route {email}"""

    text = route.render(email="this")
    assert text.startswith("Route this\n\nConstraints:\n- Be kind.\n- Keep {braces}.\n\n")
    assert '"billing"' in text


def test_declared_names_are_filled_once_and_json_stays():
    @prompt
    def ask(text: str) -> str:
        """Reply like {"ok": true} or {"a": {"b": 1}} for {text}, not {{text}} or {} or {0} or { x }"""

    assert ask.render(text="{{x}} {text}") == (
        'Reply like {"ok": true} or {"a": {"b": 1}} for {{x}} {text}, not {text} or {} or {0} or { x }'
    )


@given(st.lists(st.text('{}ab" \\1\n') | st.sampled_from(["{a}", "{b}", "{{a}}"]), min_size=2, max_size=2))
def test_no_value_is_ever_rendered_again(values):
    template = Template('{"k": {a}} <{b}> {a}', "ab", "t")
    a, b = values
    assert template.fill(template.values({"a": a, "b": b})) == f'{{"k": {a}}} <{b}> {a}'


def test_values_go_in_as_a_model_would_read_them():
    @prompt
    def ask(order: Order, tags: set, team: Team, row: dict) -> str:
        """{order} {order.id} {order.total:.2f} {tags} {team} {row[name]!r}"""

    rendered = ask.render(Order("7", 1.5), {"b", "a", "é"}, Team.BILLING, {"name": "x"})
    assert rendered == """{"id": "7", "total": 1.5} 7 1.50 ["a", "b", "é"] billing 'x'"""
    with pytest.raises(UsageError, match=r"cannot fill {row\[name\]!r}"):
        ask.render(Order("7", 1), set(), Team.BILLING, {})


@pytest.mark.parametrize(
    ("template", "returns", "message"),
    [
        ("Route {emial}", str, "Did you mean 'email'"),
        ("Route {{email}}", str, "is not filled"),
        ("Route {{ email }}", str, "is not filled"),
        (None, str, "has no docstring"),
        ("Route {email}", None, "returns None"),
        ("Route {email}", Model, "cannot return Model"),
    ],
)
def test_a_mistake_is_an_error_at_definition(template, returns, message):
    def route(email): ...

    route.__doc__, route.__annotations__["return"] = template, returns
    with pytest.raises(UsageError, match=message):
        prompt(route)


def test_an_argument_the_model_never_sees_warns_at_the_users_line():
    with pytest.warns(TrialrunWarning, match="never uses {email}") as caught:

        @prompt
        def route(email: str) -> str:
            """Route the email."""

    assert caught[0].filename == __file__


def test_a_method_with_a_local_return_type():
    class Local(pydantic.BaseModel):
        n: int

    @prompt()
    def count(self, what: "NotImported") -> "Local":  # noqa: F821
        """{self.shop} counts {what}"""

    desk = type("Desk", (), {"shop": "Kettle", "count": count})()
    with mock_llm({"n": 1}) as mock:
        assert desk.count("pans") == Local(n=1)
    assert mock.trace.messages[-2].text == "Kettle counts pans"


@pytest.mark.slow
def test_type_checkers_see_the_real_signature(tmp_path):
    source = '''
        from typing import assert_type
        from trialrun import Model, chain, guard, output_validator, prompt, retry, version

        @version("1")
        @prompt(model="openai:m")
        @guard(output_validator(bool))
        def count(text: str, *, exact: bool = True) -> int: """{text} {exact}"""

        @prompt
        async def spell(number: int) -> list[str]: """{number}"""

        async def use() -> None:
            assert_type(retry(count).with_model("openai:n")("x", exact=False), int)
            assert_type(await spell(1), list[str])
            assert_type(await chain(count, spell)("x"), list[str])
            assert_type(Model().complete("x", returns=list[int]), list[int])
            count(1)
            spell.render(numbr=1)
    '''
    (tmp_path / "use.py").write_text(textwrap.dedent(source))
    command = [sys.executable, "-m", "mypy", "--strict", "--disable-error-code=empty-body", "--follow-imports=silent"]
    result = subprocess.run([*command, "use.py"], cwd=tmp_path, capture_output=True, text=True, check=False)
    errors = [line.rpartition(" ")[2] for line in result.stdout.splitlines() if ": error:" in line]
    assert errors == ["[arg-type]", "[call-arg]"], result.stdout


def test_frameworks_can_tell_an_async_prompt():
    from langchain_core.runnables import RunnableLambda

    @prompt
    async def greet(name: str) -> str:
        """Greet {name}."""

    @prompt
    def shout(text: str) -> str:
        """Shout {text}."""

    assert [inspect.iscoroutinefunction(each) for each in (greet, shout, chain(shout, greet))] == [True, False, True]
    assert list(inspect.signature(greet).parameters) == ["name"]
    with mock_llm("Hello"):
        assert asyncio.run(RunnableLambda(greet).ainvoke("Ada")) == "Hello"


def test_a_setting_of_the_model_is_sent_to_the_right_place():
    with pytest.raises(UsageError, match=r"got max_tokens=\. .*model=Model\(max_tokens"):
        prompt(max_tokens=40)
