"""A natural-language-inference classifier on transformers."""

from __future__ import annotations

import functools
import sys
import threading
from typing import Any

from trialrun._core.errors import UsageError
from trialrun._core.text import shorten
from trialrun._runtime.context import uncaptured

# These models are trained on premises of a sentence or two, and lose a fact that is buried in a long one.
_WINDOW_TOKENS = 256
_OVERLAP_TOKENS = 96
_BATCH = 8
_lock = threading.RLock()


class Classifier:
    def __init__(self, repository: str, tokenizer: Any, model: Any) -> None:
        labels = {label.lower(): index for label, index in model.config.label2id.items()}
        if "entailment" not in labels:
            raise UsageError(
                f"{repository} is not an NLI model: its labels are {', '.join(labels)}, and none is 'entailment'. "
                "Try nli:facebook/bart-large-mnli."
            )
        self._entails = labels["entailment"]
        self._tokenizer = tokenizer
        self._model = model
        self._limit = min(tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", 512))

    def entailment(self, sources: str, claim: str) -> tuple[float, int]:
        """The best chance over overlapping windows that together cover all of the sources, and the tokens read."""
        import torch

        with _lock, torch.inference_mode():
            windows = self._windows(sources, claim)
            best, tokens = 0.0, 0
            for start in range(0, len(windows), _BATCH):
                some = windows[start : start + _BATCH]
                batch = self._tokenizer(some, [claim] * len(some), padding=True, return_tensors="pt")
                best = max(best, float(self._model(**batch).logits.softmax(-1)[:, self._entails].max()))
                tokens += int(batch["attention_mask"].sum())
            return best, tokens

    def _windows(self, sources: str, claim: str) -> list[str]:
        claim_tokens = len(self._tokenizer(claim, verbose=False)["input_ids"])
        # The margin is for separators, and for a window that tokenises a little longer once it is cut out.
        if claim_tokens + _WINDOW_TOKENS + 16 > self._limit:
            raise UsageError(
                f"The sentence {shorten(claim, 60)!r} has {claim_tokens} tokens, which is too long for this NLI model "
                "to read beside its sources. Check it with a chat model."
            )
        spans = self._tokenizer(sources, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        return cover(sources, spans["offset_mapping"])


def cover(text: str, tokens: list[tuple[int, int]]) -> list[str]:
    """Overlapping stretches of `text` that leave none of it out. `tokens` holds each token's start and end."""
    starts = range(0, max(len(tokens) - _OVERLAP_TOKENS, 1), _WINDOW_TOKENS - _OVERLAP_TOKENS)
    return [text[tokens[start][0] : tokens[start : start + _WINDOW_TOKENS][-1][1]] for start in starts]


def load(repository: str) -> Classifier:
    with _lock:
        return _load(repository)


@functools.cache
def _load(repository: str) -> Classifier:
    try:
        import torch  # noqa: F401
        from transformers import AutoModelForSequenceClassification, AutoTokenizer
    except ImportError as error:
        raise UsageError(
            f"This call to nli:{repository} is not recorded, and running it needs {error.name}. "
            "Install trialrun's [nli] extra."
        ) from None
    with uncaptured():
        print(f"\ntrialrun: loading {repository}", file=sys.stderr)
        try:
            tokenizer = AutoTokenizer.from_pretrained(repository)
            model = AutoModelForSequenceClassification.from_pretrained(repository, use_safetensors=True)
        except (OSError, ValueError) as error:
            reason = str(error).strip().splitlines()[0]
            raise UsageError(f"Cannot load nli:{repository}: {reason} Check its name and the network.") from None
    return Classifier(repository, tokenizer, model.eval())
