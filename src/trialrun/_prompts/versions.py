"""`@version` and the registry of versioned prompts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from packaging.version import InvalidVersion, Version

from trialrun._core.errors import UsageError
from trialrun._core.text import suggest
from trialrun._prompts.base import Prompt

AnyPrompt = TypeVar("AnyPrompt", bound=Prompt[Any, Any])


class _NotRegisteredError(UsageError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])


class _Registry:
    """Every prompt that has a `@version`, by name. Versions are ordered as numbers, so 10.0.0 is after 2.0.0."""

    def __init__(self) -> None:
        self._prompts: dict[str, dict[Version, Prompt[..., Any]]] = {}

    def get(self, name: str, version: str | None = None) -> Prompt[..., Any]:
        """That version of the prompt, or its latest."""
        known = self._known(name)
        wanted = max(known) if version is None else _parse(version)
        if wanted not in known:
            raise _NotRegisteredError(f"{name} has no version {version}. It has {', '.join(self.versions(name))}.")
        return known[wanted]

    def versions(self, name: str) -> list[str]:
        """Oldest first."""
        known = self._known(name)
        return [str(known[each].version) for each in sorted(known)]

    def _known(self, name: str) -> dict[Version, Prompt[..., Any]]:
        # An empty list would make a test that is parametrized on it skip without a word.
        if name not in self._prompts:
            raise _NotRegisteredError(
                f"No prompt named {name!r} has a @version.{suggest(name, self._prompts)} Import its module first."
            )
        return self._prompts[name]

    def _add(self, prompt: Prompt[..., Any], number: Version) -> None:
        earlier = self._prompts.setdefault(prompt.name, {}).setdefault(number, prompt)
        if earlier is not prompt:
            raise UsageError(
                f"{prompt.name} {prompt.version} is already registered, by {earlier.__module__}. "
                "Give this one another version, or another name with @version(..., name=...)."
            )


registry = _Registry()


def version(number: str, *, name: str | None = None) -> Callable[[AnyPrompt], AnyPrompt]:
    """Register a prompt under its function's name, or `name`. The same version twice is a `ValueError`."""
    parsed = _parse(number)

    def register(prompt: AnyPrompt) -> AnyPrompt:
        if not isinstance(prompt, Prompt):
            raise UsageError(f"Put @version above @prompt on {getattr(prompt, '__name__', prompt)}.")
        versioned = prompt._copy()
        versioned.name, versioned.version = name or prompt.name, number
        registry._add(versioned, parsed)
        return versioned

    return register


def _parse(number: object) -> Version:
    try:
        if isinstance(number, str):
            return Version(number)
    except InvalidVersion:
        pass
    raise UsageError(f"{number!r} is not a version. Write it as text, such as '2.1.0'.")
