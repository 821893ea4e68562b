"""Tells whether a checkpoint is of the one family that the converter gets right."""

from __future__ import annotations

from typing import Any

_SPLIT_DIGITS_THEN_BYTES = [
    {"type": "Digits", "individual_digits": True},
    {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True},
]
_UNSUPPORTED_OPTIONS = ("rope_scaling", "rope_interleaved", "attention_bias", "mlp_bias", "quantization_config")


def difference(config: dict[str, Any], tokenizer: dict[str, Any]) -> str | None:
    """How config.json and tokenizer.json depart from SmolLM2 in a way that would garble the output, if they do."""
    if config.get("model_type") != "llama":
        return f"its architecture is {config.get('model_type')}, not llama"
    if option := _unsupported_option(config):
        return f"its config sets {option}"
    if not _tokenizes_like_smollm(tokenizer):
        return "its tokenizer splits text differently"
    return None


def _unsupported_option(config: dict[str, Any]) -> str | None:
    head_size = config.get("head_dim")
    departures = {option: bool(config.get(option)) for option in _UNSUPPORTED_OPTIONS} | {
        "hidden_act": config.get("hidden_act", "silu") != "silu",
        "rope_parameters": (config.get("rope_parameters") or {}).get("rope_type", "default") != "default",
        "head_dim": bool(head_size) and head_size * config.get("num_attention_heads", 0) != config.get("hidden_size"),
    }
    return next((option for option, departs in departures.items() if departs), None)


def _tokenizes_like_smollm(tokenizer: dict[str, Any]) -> bool:
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    return (
        tokenizer.get("model", {}).get("type") == "BPE"
        and not tokenizer.get("normalizer")
        and len(steps) == len(_SPLIT_DIGITS_THEN_BYTES)
        and all(wanted.items() <= step.items() for wanted, step in zip(_SPLIT_DIGITS_THEN_BYTES, steps, strict=True))
    )
