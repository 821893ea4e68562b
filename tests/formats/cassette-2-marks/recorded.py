"""Frozen with the cassettes beside it, which were recorded from the tests' fake provider. Change neither."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from trialrun import Model, ProviderError

pytestmark = pytest.mark.llm
MODEL = Model("openai:m", retries=0)
FIRST, SECOND = (f"{digit * 8}-9dc0-41d1-b245-5ffdce74fad2" for digit in "12")


def test_folders(tmp_path):
    text = f"{Path(__file__).parent}/a and {tmp_path}/b"
    assert MODEL.complete(text) == f"echo: {text}"


def test_values():
    replies = {order: MODEL.complete(f"count {order}") for order in (SECOND, FIRST)}
    assert replies[FIRST] < replies[SECOND]


def test_branches():
    with ThreadPoolExecutor(2) as pool:
        assert len(set(pool.map(MODEL.complete, ["count"] * 2))) == 2


def test_a_fallback():
    with pytest.raises(ProviderError, match="503"):
        Model("openai:down", retries=0).complete("hi")
    assert MODEL.complete("hi") == "echo: hi"


async def test_a_cancelled_call():
    answer = asyncio.ensure_future(MODEL.acomplete("slow"))
    await MODEL.acomplete("guard")
    answer.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await answer


def test_luck():
    assert MODEL.complete("luck") == "good"
