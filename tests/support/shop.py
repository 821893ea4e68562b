"""The record of a real run of `tests/report/shop_suite.py` that went red after a green one was blessed."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

from support.provider import FakeProvider, fault
from trialrun import ToolCall

SUITE = Path(__file__).parents[1] / "report" / "shop_suite.py"
TEAMS = {"charged": "billing", "late": "shipping", "cracked": "returns", "invoice": "billing"}


def red_run(folder):
    shutil.copy(SUITE, folder / "test_shop.py")
    (folder / "pytest.ini").write_text("[pytest]\nllm_model = openai:gpt-5-mini\n", encoding="utf-8")
    provider, asked = FakeProvider(), Counter()
    provider.default = lambda seen: _answer(seen, asked)
    try:
        _run(folder, provider, "--llm-bless", broken="")
        return _run(folder, provider, broken="1")
    finally:
        provider.close()


def _run(folder, provider, *arguments, broken):
    settings = {"OPENAI_BASE_URL": f"{provider.url}/v1", "OPENAI_API_KEY": "sk-not-a-real-key", "BROKEN": broken}
    plugins = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "trialrun._plugin.entry"}
    command = [sys.executable, "-m", "pytest", "--llm-mode=auto", "--llm-json=run.json", *arguments]
    result = subprocess.run(command, cwd=folder, env=os.environ | settings | plugins, capture_output=True, text=True)
    assert result.returncode == (1 if broken else 0), result.stdout
    return json.loads((folder / "run.json").read_text(encoding="utf-8"))


def _answer(seen, asked):
    text, messages = seen.last_text, seen.request.messages
    brief = "Be brief." in messages[0].text
    if seen.request.tools:
        steps = [
            ToolCall("order_status", {"order_id": "7310"}),
            *[ToolCall("issue_refund", {"order_id": "7310"})] * brief,
        ]
        return [*steps, "Your order is held at the depot."][sum(each.role == "tool" for each in messages)]
    if "<criterion>" in text:
        blames = "wrong address" in text
        return {
            "reason": "It blames the customer." if blames else "It says sorry.",
            "verdict": ["PASS", "FAIL"][blames],
        }
    if text.startswith("Route"):
        return "sales" if brief and "is" in text.split() else next(TEAMS[word] for word in TEAMS if word in text)
    if text.startswith("Can I return"):
        variant = seen.body["model"], messages[0].text
        asked[variant] += 1
        every = {("gpt-5-mini", "Be terse."): 2, ("gpt-5-mini", "Be warm."): 7}.get(variant, 99)
        return "Yes, within 30 days." if asked[variant] % every else "Yes, at any time."
    if "France" in text:
        return fault(400, "The request was refused.") if brief else "Only within Ireland."
    if "late parcel" in text:
        why = " because you gave the wrong address" if brief else ", and we are sorry"
        return f"Your parcel is late{why}. It arrives tomorrow."
    return "Good morning."
