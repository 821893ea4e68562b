"""Asking `nli:<repository>` whether sources entail a claim. The model loads only when the call is not recorded."""

from __future__ import annotations

from trialrun._core.errors import NotMeasuredError
from trialrun._pipeline.attempt import Exchange
from trialrun._protocols.payload import Payload
from trialrun._protocols.responses import Response
from trialrun._protocols.routes import NLI, Route
from trialrun._runtime.awaiting import offload
from trialrun._runtime.journal import record_error


def nli_repository(spec: object) -> str | None:
    """The repository or folder that a spec names, if it is an `nli:` spec."""
    return spec[4:].strip() or None if isinstance(spec, str) and spec.startswith("nli:") else None


async def entailment(repository: str, sources: str, claim: str) -> float:
    exchange = Exchange(Route(NLI, {"model": repository, "sources": sources, "claim": claim}), role="judge", free=True)
    if exchange.begin() is None:
        await offload(lambda: _classify(exchange, sources, claim))
    if exchange.error is not None:
        raise exchange.error
    return float(exchange.call.reply.text)


def _classify(exchange: Exchange, sources: str, claim: str) -> None:
    from trialrun._models.nli.classifier import load

    try:
        classifier = load(exchange.route.model)
        exchange.depart("", ())
        chance, tokens = classifier.entailment(sources, claim)
    except NotMeasuredError as error:
        exchange.release()
        raise record_error(error) from None
    exchange.finish(Response.of(Payload("json", {"entailment": round(chance, 4), "input_tokens": tokens})))
