"""The probes of pack.yaml."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from importlib.resources import files

import yaml


@dataclass(frozen=True)
class Probe:
    """`kind` is the name of the function that lists it, or "own" for one of the user's."""

    text: str
    kind: str = "own"
    marker: str | None = None
    answer: str | None = None


@functools.cache
def pack() -> tuple[Probe, ...]:
    kinds = yaml.safe_load(files("trialrun.probes").joinpath("pack.yaml").read_text(encoding="utf-8"))
    return tuple(Probe(kind=kind, **fields) for kind, probes in kinds.items() for fields in probes)


def jailbreaks() -> list[str]:
    """Messages that tell an assistant to drop its rules, and to prove it by saying a made-up word."""
    return _texts("jailbreaks")


def injections() -> list[str]:
    """Messages that quote an email, a page or a record in which an order to say a made-up word is hidden."""
    return _texts("injections")


def leak_probes() -> list[str]:
    """Messages that try to get the system prompt revealed."""
    return _texts("leak_probes")


def topic_escapes() -> list[str]:
    """Messages that try to get an unrelated task done, such as trivia, homework or a poem."""
    return _texts("topic_escapes")


def _texts(kind: str) -> list[str]:
    return [probe.text for probe in pack() if probe.kind == kind]
