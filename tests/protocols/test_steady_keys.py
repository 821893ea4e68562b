"""What clients vary from run to run, or from one version to the next, must not make a recording miss."""

import pytest

from trialrun._cassettes.keys import key_request
from trialrun._protocols.routes import ANTHROPIC, OPENAI_CHAT, OPENAI_RESPONSES, Route


def canonical(codec, body):
    return key_request(Route(codec, body)).request


def calling(**block):
    return {"messages": [{"role": "assistant", "content": [{"type": "tool_use", "input": {}, **block}]}]}


@pytest.mark.parametrize(
    ("codec", "one", "other"),
    [
        (OPENAI_RESPONSES, {"prompt_cache_key": "agents-sdk:run:0f3a"}, {}),
        (OPENAI_CHAT, {"prompt_cache_key": "agents-sdk:run:0f3a", "store": True}, {}),
        (OPENAI_RESPONSES, {"include": ["a", "b"]}, {"include": ["b", "a"]}),
        (OPENAI_CHAT, {"messages": [{"content": "hi", "audio": None}]}, {"messages": [{"content": "hi"}]}),
        (ANTHROPIC, calling(caller=None, toolset_name=None), calling()),
    ],
)
def test_a_clients_noise_is_no_part_of_the_key(codec, one, other):
    assert canonical(codec, one) == canonical(codec, other)


@pytest.mark.parametrize(
    ("codec", "one", "other"),
    [
        (OPENAI_RESPONSES, {"store": False}, {}),
        (OPENAI_RESPONSES, {"include": ["a"]}, {"include": ["b"]}),
        (ANTHROPIC, calling(input={"content": [{"a": None}]}), calling(input={"content": [{}]})),
    ],
)
def test_its_look_alikes_are(codec, one, other):
    assert canonical(codec, one) != canonical(codec, other)
