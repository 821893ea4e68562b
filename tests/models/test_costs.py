import random
from types import SimpleNamespace

import pytest
from genai_prices import data, data_snapshot
from support.provider import Raw

from trialrun import Model, Usage
from trialrun._pipeline import price_list


def chat(model="gpt-5-mini", **usage):
    return Raw({"model": model, "choices": [{"message": {"content": "x"}}], "usage": usage})


def test_the_known_answer(provider):
    provider.script(chat(prompt_tokens=7816, completion_tokens=10140))
    assert Model("openai:gpt-5-mini").complete("hi").cost == 0.022234


def test_cached_input_is_counted_and_priced_alike_on_openai_and_anthropic(provider):
    provider.script(
        chat(prompt_tokens=1000, completion_tokens=0, prompt_tokens_details={"cached_tokens": 800}),
        Raw({"content": [], "usage": {"input_tokens": 200, "cache_read_input_tokens": 800, "output_tokens": 0}}),
    )
    gpt, claude = Model("openai:gpt-5-mini").complete("hi"), Model("anthropic:claude-haiku-4-5").complete("hi")
    assert gpt.usage == claude.usage == Usage(1000, 0, cached_tokens=800)
    assert gpt.cost == pytest.approx((200 * 0.25 + 800 * 0.025) / 1e6)
    assert claude.cost == pytest.approx((200 * 1 + 800 * 0.1) / 1e6)


def test_geminis_thoughts_are_output(provider):
    usage = {"promptTokenCount": 5, "candidatesTokenCount": 20, "thoughtsTokenCount": 700}
    provider.script(Raw({"candidates": [{"content": {"parts": [{"text": "x"}]}}], "usageMetadata": usage}))
    assert Model("gemini:m").complete("hi").usage == Usage(5, 720, reasoning_tokens=700)


def test_a_deployment_is_priced_as_the_model_that_answered(provider):
    provider.script(chat("gpt-5-mini-2025-08-07", prompt_tokens=7816, completion_tokens=10140))
    assert Model("azure:gpt-4o").complete("hi").cost == 0.022234


def test_an_unknown_price_or_count_is_none(provider):
    provider.script(chat("in-house", prompt_tokens=1), chat())
    assert Model("openai:in-house").complete("hi").cost is None
    assert Model("openai:gpt-5-mini").complete("hi").cost is None


@pytest.mark.parametrize("name", ["llama3:8b", "ollama:llama3:8b"])
def test_the_users_own_price_wins(provider, monkeypatch, name):
    monkeypatch.setenv("TRIALRUN_PRICES", f"# ours\nother 1 1; {name} 10 20 1")
    provider.usage = Usage(1000, 100, cached_tokens=800)
    assert Model("ollama:llama3:8b").complete("hi").cost == 0.0048


def test_kept_rates_give_the_librarys_own_price_for_every_model():
    chance, compared = random.Random(0), 0
    for provider in data.providers:
        for name in [model.id for model in provider.models][:: 1 if provider.id in ("openai", "anthropic") else 10]:
            rates = price_list._ask_the_library(name, provider.api_pattern.replace("\\", ""))
            for size in (1000, 400_000):
                parts = [chance.randrange(size) for _ in range(4)]
                usage = Usage(sum(parts[:3]), parts[3], cached_tokens=parts[1], cache_write_tokens=parts[2])
                listing = (name, provider.api_pattern.replace("\\", ""), usage)
                assert price_list._cost(rates, *listing) == price_list._cost("varies", *listing)
                compared += isinstance(rates, list)
    assert compared > 200


def test_a_later_run_prices_a_call_without_loading_the_library(project, provider):
    provider.default = chat(prompt_tokens=7816, completion_tokens=10140)
    project.tests("""
        import sys
        def test_it(llm): print("PRICED", llm.complete("hi").cost, "genai_prices" in sys.modules)
    """)
    for is_loaded in (True, False):
        assert f"PRICED 0.022234 {is_loaded}" in project.run("-s", "--llm-mode=live", fresh_process=True).text


def test_prices_that_the_program_gave_the_library_are_not_kept():
    kept = {}
    cache = SimpleNamespace(get=kept.get, set=kept.__setitem__)
    data_snapshot.set_custom_snapshot(data_snapshot.DataSnapshot(list(data.providers), from_auto_update=False))
    try:
        assert price_list.PriceList(cache).cost(["gpt-5-mini"], "", Usage(7816, 10140)) == 0.022234
    finally:
        data_snapshot.set_custom_snapshot(None)
    assert kept == {}
