"""Picks one model from the GGUF files of a repository."""

from __future__ import annotations

import re
from collections import defaultdict

from trialrun._core.errors import UsageError

# The usual balance of size and quality, then its neighbours, then the large exact ones.
_PREFERRED = ("Q4_K_M", "Q4_K_S", "Q5_K_M", "Q5_K_S", "Q4_0", "IQ4_XS", "Q6_K", "Q8_0", "F16", "FP16", "BF16", "F32")
_PART_NUMBER = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)", re.IGNORECASE)
_QUANTISATION = re.compile(r"(?<![A-Z0-9])(?:[IT]?Q\d(?:_[A-Z0-9]{1,3})*|(?:B?F|FP|MXFP)\d+)(?![A-Z0-9])")
_NOT_A_MODEL = re.compile(r"mmproj|imatrix\.gguf$", re.IGNORECASE)


def choose_files(repository: str, files: list[str], quantisation: str | None) -> list[str]:
    """The parts of the best-fitting model, first part first. Empty when `files` has no GGUF model."""
    models: defaultdict[str, list[str]] = defaultdict(list)
    for file in sorted(files):
        if file.lower().endswith(".gguf") and not _NOT_A_MODEL.search(file):
            models[_PART_NUMBER.sub("", file)].append(file)
    if not models:
        return []
    candidates = [name for name in models if quantisation in (None, _quantisation_of(name))]
    if not candidates:
        offered = ", ".join(sorted({_quantisation_of(name) or name for name in models}))
        raise UsageError(
            f"{repository} has no {quantisation} file. Leave out :{quantisation}, or choose from {offered}."
        )
    parts = models[min(candidates, key=_rank)]
    # Some repositories offer a model both whole and split.
    return [part for part in parts if not _PART_NUMBER.search(part)] or parts


def _quantisation_of(name: str) -> str | None:
    found: list[str] = _QUANTISATION.findall(name.upper())
    return found[-1] if found else None


def _rank(name: str) -> tuple[int, int]:
    quantisation = _quantisation_of(name)
    return _PREFERRED.index(quantisation) if quantisation in _PREFERRED else len(_PREFERRED), len(name)
