"""`supported`: how much of a text its sources back up."""

from __future__ import annotations

import re
from collections.abc import Coroutine, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from trialrun._checks import wording
from trialrun._checks.citations import Citations
from trialrun._checks.claims import split_claims
from trialrun._checks.judge import pose, reach_verdict
from trialrun._checks.quoting import as_one_material, refuse_images
from trialrun._core.checks import CheckResult, Verdict, quote
from trialrun._core.errors import CassetteMiss, UsageError
from trialrun._models.model import Model, configured_judge
from trialrun._models.nli.entailment import entailment, nli_repository
from trialrun._runtime.awaiting import MustAwait, run_blocking
from trialrun._runtime.context import current_journal
from trialrun._runtime.reporting import doubt, doubt_a_pass, record_error

_WHOLE_CLAIMS = (
    "If the text has not changed: supported() asks about a claim with its numbers, lead-in and table header. "
    "A recording that left those out is no verdict on the claim."
)
_ENTAILED = 0.5


@dataclass(frozen=True)
class Sentence:
    """One sentence of a checked text. It is truthy when the sources back it."""

    text: str
    supported: bool
    reason: str

    def __bool__(self) -> bool:
        return self.supported


class Support(CheckResult):
    """Truthy when the sources back every sentence. `score` is the share that they back."""

    def __init__(self, sentences: list[Sentence]) -> None:
        unbacked = [sentence for sentence in sentences if not sentence]
        backed = len(sentences) - len(unbacked)
        listed = "\n".join(f"{sentence.text} ({sentence.reason})" for sentence in unbacked)
        super().__init__(
            bool(sentences) and not unbacked,
            f"the sources back {backed} of {len(sentences)} sentences" if sentences else "the text has no sentence",
            _evidence=quote("Not backed", listed) if unbacked else "",
        )
        self.sentences = sentences
        self.score = backed / len(sentences) if sentences else 0.0


def supported(text: str, sources: str | Iterable[object], *, model: Model | str | None = None) -> Support:
    """Check each sentence of `text` against `sources`, with one call a sentence.

    A list item is checked with its lead-in, and a table's row with its header.
    `model` is a judge, or `nli:<repository>` to check offline. An empty text scores 0, with a warning.
    """
    return run_blocking(_supported(text, sources, model))


def asupported(
    text: str, sources: str | Iterable[object], *, model: Model | str | None = None
) -> Coroutine[Any, Any, Support]:
    """The async form of `supported`."""
    return MustAwait(_supported(text, sources, model), "asupported")


async def _supported(text: str, sources: str | Iterable[object], model: Model | str | None) -> Support:
    if not isinstance(text, str):
        raise record_error(
            UsageError(f"supported() checks text, but got {type(text).__name__}. Pass the reply's text.")
        )
    listed = list(sources) if isinstance(sources, list | tuple | Iterator) else [sources]
    material = _join(listed)
    citations = Citations(material, len(listed))
    claims = split_claims(text, citations)
    if citations.unmatched:
        doubt(
            f"supported() took {citations.unmatched[0]} for a citation and did not check it, but no source has that "
            "number. Pass the sources as a list, in the order in which they are cited. If it is a value, use judge()."
        )
    if not claims:
        doubt_a_pass(
            "supported() got a text with no sentence, so it is false and no judge was asked. Under `not`, that shows "
            "nothing. Assert first that there is a reply."
        )
    asked = dict.fromkeys(claim.text for claim in claims)
    checked = {}
    for claim in asked:
        try:
            checked[claim] = await _check(claim, material, model)
        except CassetteMiss as miss:
            if re.search(r"\n|^\d|\[\d", claim):
                miss.add_note(_WHOLE_CLAIMS)
            raise
    support = Support([Sentence(c.sentence, checked[c.text].passed, checked[c.text].reason) for c in claims])
    if (journal := current_journal()) is not None:
        reason = " ".join(str(support).split())
        version = max((each._wording for each in checked.values()), default=1)
        support._verdict = Verdict(
            support.passed,
            reason,
            _criterion="Supported by its sources",
            _text=text,
            _wording=version,
            _check="supported",
            _call=next((each._call for each in checked.values()), None),
        )
        journal.verdicts.append(support._verdict)
    return support


def _join(sources: Iterable[object]) -> str:
    material = as_one_material("source", sources)
    if not material.strip():
        raise record_error(UsageError("supported() got no sources, so no sentence could ever be backed."))
    return material


async def _check(claim: str, sources: str, model: Model | str | None) -> Verdict:
    if repository := nli_repository(model or configured_judge()):
        refuse_images(sources, f"nli:{repository}")
        chance, call = await entailment(repository, sources, claim)
        return Verdict(chance >= _ENTAILED, f"entailment {chance:.2f}", _call=call)
    return await reach_verdict(pose(claim, wording.SUPPORT.criterion, context=sources), wording.SUPPORT, model)
