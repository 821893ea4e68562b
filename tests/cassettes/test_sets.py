"""The order of a set in what trialrun serialises."""

import dataclasses
import json
import os
import subprocess
import sys

import pydantic
import pydantic_core
import pytest

from trialrun._agents.functions import _as_text, offer_function
from trialrun._checks.quoting import as_material
from trialrun._core import sets
from trialrun._core.sets import as_released, in_order
from trialrun._prompts.template import as_prompt_text

EVERY_PLACE = '''
import collections, dataclasses, enum, pydantic
from trialrun import *
from trialrun._agents.functions import _as_text, offer_function
from trialrun._checks.quoting import as_material

WORDS = {"red", "blue", "green", "pink", "grey"}
Size = enum.Enum("Size", "small medium large")

class Frozen(pydantic.BaseModel, frozen=True):
    tags: frozenset[str] = frozenset(WORDS)

@dataclasses.dataclass(frozen=True, slots=True)
class Box:
    held: object

class Item(pydantic.BaseModel, extra="allow"):
    tags: set[str] = pydantic.Field(WORDS, alias="Tags")
    either: list[str] | set[str] = WORDS
    models: set[Frozen] = {Frozen(), Frozen(tags=frozenset("abc")), Frozen(tags=frozenset("xyz"))}
    sizes: frozenset[Size] = frozenset(Size)
    nested: dict[str, list[set[str]]] = {"a": [WORDS]}
    joined: set[str] = WORDS

    @pydantic.field_serializer("joined")
    def join(self, value):
        return ",".join(value)

@prompt
def describe(thing) -> Item:
    """Describe {thing} and {thing!r}"""

def tool(model: Frozen = Frozen(), groups: list[set[str]] = [WORDS], sizes: set[Size] = set(Size)):
    """Do it."""

print(offer_function(tool).tool.parameters)
for value in [
    Item(more=WORDS),
    pydantic.RootModel[set[str]](WORDS),
    Box([{"a": (WORDS,)}]),
    collections.defaultdict(set, a=WORDS),
    collections.namedtuple("Pair", "a")(WORDS),
    {frozenset(WORDS), frozenset("abc"), "a", 1, None, Size.small, Box(frozenset(WORDS))},
]:
    print(as_material("text", value), describe.render(value), _as_text(value, "tool"))
    with mock_llm({"value": value}):
        print(Model("openai:gpt-5-mini").complete("Hi"))
print(_as_text((Frozen() for _ in "ab"), "tool"))
'''


@pytest.fixture(autouse=True)
def _nothing_remembered(monkeypatch):
    monkeypatch.setattr(sets, "_texts", {})
    monkeypatch.setattr(sets, "_defaults", {})


@dataclasses.dataclass
class Box:
    held: object


@pytest.mark.slow
def test_every_hash_seed_gives_the_same_text():
    def output(seed):
        env = os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.run([sys.executable, "-Werror", "-c", EVERY_PLACE], env=env, capture_output=True, check=True)

    (text,) = {output(seed).stdout for seed in "123"}
    assert b'"joined": "blue,green,grey,pink,red"' in text


def test_a_computed_set_is_sorted_and_an_order_that_a_serializer_chose_is_kept():
    class Item(pydantic.BaseModel):
        ranks: set[int] = {1, 2, 3}

        @pydantic.field_serializer("ranks")
        def best_first(self, value):
            return sorted(value, reverse=True)

        @pydantic.computed_field(alias="Made")
        def made(self) -> set[int]:
            return {8, 1}

    assert as_material("text", Item()) == '{"ranks": [3, 2, 1], "Made": [1, 8]}'


def test_data_without_a_set_is_passed_on_as_it_is_and_data_with_one_is_not_changed():
    plain, tags = {"a": [Box((2, 1))]}, {8, 1}
    assert in_order(plain, lambda value: value) is plain
    box = Box({"tags": tags})
    assert in_order(box, pydantic_core.to_jsonable_python) == {"held": {"tags": [1, 8]}}
    assert box.held["tags"] is tags


def test_a_set_that_was_already_sorted_keeps_its_spelling():
    body = {"input": as_prompt_text({2, 10})}
    assert body == {"input": "[10, 2]"}
    assert as_released(body) is body


def test_the_released_spelling_is_put_back_in_text_and_in_quoted_text():
    def request(text):
        return {"messages": [{"content": f"Judge {text}."}, {"content": json.dumps({"text": text})}], "n": 1}

    today = request(as_material("text", Box({8, 1})))
    assert today == request('{"held": [1, 8]}')
    assert as_released(today) == request('{"held": [8, 1]}')
    other = request("[1, 8]")
    assert as_released(other) is other


def test_the_released_spelling_is_put_back_in_a_schemas_defaults():
    def tool(groups: tuple[frozenset[int], ...] = (frozenset({8, 1}),)):
        """Group them."""

    schema = offer_function(tool).tool.parameters
    assert schema["properties"]["groups"]["default"] == [[1, 8]]
    released = as_released({"schema": schema, "text": json.dumps(schema)})
    assert released["schema"]["properties"]["groups"]["default"] == [[8, 1]]
    assert json.loads(released["text"]) == released["schema"]


def test_one_values_released_spelling_is_not_put_inside_another_that_kept_its_own():
    body = [as_material("text", {8, 1}), _as_text({"ids": {8, 1}}, "tool")]
    assert as_released(body) == ["[8, 1]", '{"ids": [1, 8]}']
