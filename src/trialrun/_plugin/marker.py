"""The `llm` marker: which tests have it, what it asks for, and which async tests another plugin runs."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Literal

import pytest

from trialrun._core.errors import UsageError
from trialrun._plugin.compat import fixture_definitions

if TYPE_CHECKING:
    from trialrun._blocks.budget import Budget
    from trialrun._models.model import Model

_OPTIONS = ("model", "runs", "pass_rate", "healthy", "broken", "min_score", "budget", "compare", "serial", "overlap")
DESCRIPTION = (
    f"llm({', '.join(f'{name}=' for name in _OPTIONS)}): record, replay, trace and cost this test's model calls"
)
# Every case of a parametrized function, whether or not it is selected.
SIBLINGS = pytest.StashKey[list[pytest.Item]]()
# It has the marker only because it is in a `PromptTestCase`, so its author never said that it calls a model.
PRESUMED = pytest.StashKey[bool]()
# Until this is imported, no test can be in one.
TEST_CASE_MODULE = "trialrun._plugin.collect.prompt_test_case"
_FIXTURES = ("llm", "trace")


def prompt_test(
    model: Model | str | None = None,
    *,
    runs: int | Literal["auto"] | None = None,
    pass_rate: float | None = None,
    healthy: float | None = None,
    broken: float | None = None,
    min_score: float | None = None,
    budget: Budget | float | None = None,
    compare: Sequence[str] | None = None,
    serial: bool | None = None,
    overlap: bool | None = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
) -> pytest.MarkDecorator:
    """`@pytest.mark.llm` with a signature that editors and type checkers can see.

    `temperature` and `max_tokens` are short for those settings on `model`.
    """
    if inspect.isfunction(model) or isinstance(model, type):
        raise UsageError(f"Write @prompt_test() with parentheses on {model.__name__}.")
    if temperature is not None or max_tokens is not None:
        from trialrun._models.model import Model, as_model

        settings = Model(temperature=temperature, max_tokens=max_tokens)
        model = settings if model is None else as_model(model)._switched_to(settings)
    given = dict(
        zip(
            _OPTIONS,
            (model, runs, pass_rate, healthy, broken, min_score, budget, compare, serial, overlap),
            strict=True,
        )
    )
    return pytest.mark.llm(**{name: value for name, value in given.items() if value is not None})


@functools.cache
def implied() -> pytest.MarkDecorator:
    """The marker of a test that only takes one of our fixtures."""
    return pytest.mark.llm


def llm_marks(node: Any) -> list[pytest.Mark]:
    """From the nearest to the furthest. This is `iter_markers`, which is too slow to ask of every test many times."""
    marks = []
    while node is not None:
        for mark in node.own_markers:
            if mark.name == "llm":
                marks.append(mark)
        node = node.parent
    return marks


def family_of(item: pytest.Item) -> list[pytest.Item]:
    return item.stash.get(SIBLINGS, [item])


def label_of(value: object) -> str | None:
    """The name in test ids and reports of a model, prompt, agent, skill or server. None for anything else."""
    label = getattr(type(value), "_trialrun_label", None)
    return None if label is None else str(label(value))


def params_of(node: Any) -> dict[str, Any]:
    try:
        return node.callspec.params  # type: ignore[no-any-return]
    except AttributeError:
        return {}


def uses_our_fixtures(item: pytest.Item) -> bool:
    """Many projects have a fixture or a parameter of their own named `llm`. That one implies nothing."""
    definitions = fixture_definitions(item)
    # Where pytest does not say whose they are, they count as ours, so that the test is told of that pytest.
    if not definitions:
        return any(name in getattr(item, "fixturenames", ()) for name in _FIXTURES)
    for name in _FIXTURES:
        for definition in reversed(definitions[name]) if name in definitions else ():
            if definition.func.__module__.startswith("trialrun."):
                return True
            if name not in definition.argnames:
                break
    return False


def is_async_body(body: Callable[..., Any]) -> bool:
    """A plain decorator hides an `async def`, and hands back its coroutine."""
    return inspect.iscoroutinefunction(body) or (
        hasattr(body, "__wrapped__") and inspect.iscoroutinefunction(inspect.unwrap(body))
    )


def is_claimed(item: pytest.Function) -> bool:
    """Whether pytest-asyncio, pytest-trio or anyio runs it."""
    has_plugin = item.config.pluginmanager.has_plugin
    by_marker = any(has_plugin(name) and item.get_closest_marker(name) for name in ("asyncio", "trio"))
    return by_marker or "anyio_backend" in item.fixturenames


def unclaimed_async(items: list[pytest.Item]) -> list[pytest.Function]:
    """The async tests that have neither the marker nor one of those plugins to run them."""
    # This sees every test of every run, and asking `inspect` about each would take ten times as long.
    functions = [
        item
        for item in items
        if type(item) is pytest.Function
        and type(body := item.obj) in (FunctionType, MethodType)
        and (body.__code__.co_flags & inspect.CO_COROUTINE or "__wrapped__" in body.__dict__)
    ]
    return [item for item in functions if is_async_body(item.obj) and not (llm_marks(item) or is_claimed(item))]


def refuse_unawaited_method(owner: type, name: str) -> None:
    """unittest calls an `async def` method of a plain TestCase, drops the coroutine and reports a pass."""
    unittest = sys.modules.get("unittest")
    if unittest is None or not issubclass(owner, unittest.TestCase):
        return
    is_async = inspect.iscoroutinefunction(getattr(owner, name, None))
    if is_async and not any(base.__name__.endswith("AsyncioTestCase") for base in owner.__mro__):
        raise UsageError(
            f"unittest would never await {name}. Derive {owner.__name__} from unittest.IsolatedAsyncioTestCase."
        )


def alone_takes_llm(item: pytest.Item) -> bool:
    """Whether the test takes our `llm` fixture, and neither it nor any fixture of its could ask for that again."""
    definitions = fixture_definitions(item)
    is_ours = [each.func.__module__ == "trialrun._plugin.entry" for each in definitions.get("llm", ())] == [True]
    if not is_ours or type(item) is not pytest.Function or "request" in item.fixturenames:
        return False
    return not any("llm" in each.argnames for overrides in definitions.values() for each in overrides)


def marker_options(marks: Sequence[pytest.Mark]) -> dict[str, Any]:
    """The options of the function's, the class's and the module's markers, the nearest winning."""
    from trialrun._core.text import suggest
    from trialrun._models.model import Model, as_model

    options: dict[str, Any] = {}
    for marker in marks:
        if marker.args:
            raise UsageError(f"The llm marker takes keywords only. Write llm(model={marker.args[0]!r}).")
        options = dict(marker.kwargs) | options
    if unknown := [name for name in options if name not in _OPTIONS]:
        name = unknown[0]
        hint = suggest(name, _OPTIONS)
        if name != "spec" and name in inspect.signature(Model).parameters:
            hint = f" It is a setting of the model: write llm(model=Model({name}=...))."
        raise UsageError(f"The llm marker has no option {name!r}.{hint} Its options: {', '.join(_OPTIONS)}.")
    if options.get("model") is not None:
        # Only checked. Each test gets a `Model` of its own for a spec, so that none sees another's changes to it.
        as_model(options["model"])
    return options
