"""Downloads (270 MB, once), converts and runs the smallest SmolLM2."""

import json
from pathlib import Path
from typing import Any

import pytest

from trialrun._models.local.engine import chat

pytestmark = pytest.mark.slow
REF = "HuggingFaceTB/SmolLM2-135M-Instruct"
CITY = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}


def ask(prompt: str, **fields: Any) -> tuple[int, dict[str, Any]]:
    return chat(REF, {"messages": [{"role": "user", "content": prompt}], "temperature": 0, "max_tokens": 40} | fields)


def text(prompt: str, **fields: Any) -> str:
    return str(ask(prompt, **fields)[1]["choices"][0]["message"]["content"])


def test_a_fresh_conversion_is_a_sane_model(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, capfd: pytest.CaptureFixture[str]
) -> None:
    monkeypatch.setenv("TRIALRUN_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("TRIALRUN_LOCAL_CONTEXT", raising=False)
    message = {"role": "assistant", "content": "The capital of France is Paris"}
    assert ask("What is the capital of France?", max_tokens=6) == (
        200,
        {
            "id": "chatcmpl-local",
            "object": "chat.completion",
            "created": 0,
            "model": REF,
            "choices": [{"index": 0, "finish_reason": "length", "message": message}],
            "usage": {"prompt_tokens": 37, "completion_tokens": 6, "total_tokens": 43},
        },
    )
    assert f"fetching {REF}" in capfd.readouterr().err

    # Copying depends on token positions, which a wrong rotary layout scrambles.
    sentence = "The purple walrus sold 4817 umbrellas in Lisbon"
    assert sentence in text(f"Repeat this sentence exactly: {sentence}.")

    as_city = {"type": "json_schema", "json_schema": {"name": "City", "schema": CITY}}
    assert json.loads(text("What is the capital of France?", response_format=as_city)) == {"city": "Paris"}
    assert len({text("Tell me a story.", temperature=1.5, max_tokens=16) for _ in range(4)}) > 1

    status, too_long = ask("word " * 9000)
    assert status == 400
    assert "the context holds 8192" in too_long["error"]["message"]
    assert capfd.readouterr() == ("", "")
