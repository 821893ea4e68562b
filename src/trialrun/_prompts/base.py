"""What every prompt offers, whether it is one template or several prompts combined."""

from __future__ import annotations

import copy
import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from trialrun._core.calls import Call
from trialrun._core.usage import Usage, total_cost
from trialrun._models.model import Model, as_model
from trialrun._prompts.guards import Guard
from trialrun._runtime.awaiting import MustAwait, run_blocking
from trialrun._runtime.context import current_context

P = ParamSpec("P")
Rest = ParamSpec("Rest")
R_co = TypeVar("R_co", covariant=True)


@dataclass(frozen=True)
class PromptStats:
    """What one use of a prompt took, over all its retries, fallbacks and steps.

    `calls` counts replies. `cost` is in USD, or None when unknown. `ms` is the time the models took.
    """

    usage: Usage
    cost: float | None
    ms: float
    calls: int
    # Whether a model gave any of the replies, now or when they were recorded. A mock takes no time.
    _is_timed: bool = field(default=True, repr=False, compare=False)

    @property
    def input_tokens(self) -> int:
        return self.usage.input_tokens

    @property
    def output_tokens(self) -> int:
        return self.usage.output_tokens


class Prompt(ABC, Generic[P, R_co]):
    """A typed function that a model carries out. Make one with `@prompt`.

    `last_stats` is about the use that ended last, even if it raised, and is None before the first.
    """

    def __init__(self, like: Callable[..., Any], *, is_async: bool) -> None:
        functools.update_wrapper(self, like, updated=())
        self.name: str = like.__name__
        self.version: str | None = None
        self._last_stats: PromptStats | None = None
        self._is_async = is_async
        self._output_guards: tuple[Guard, ...] = ()
        if is_async:
            # Frameworks ask `iscoroutinefunction` whether to await a call, and it goes by these.
            vars(self).update(__code__=Prompt._use.__code__, __defaults__=None, __kwdefaults__=None)
            self.__signature__ = inspect.signature(like)

    @property
    def last_stats(self) -> PromptStats | None:
        return self._last_stats if (trial := current_context().concurrent_trial) is None else trial.latest.get(self)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co:
        use = self._use(args, kwargs)
        result: Any = MustAwait(use, self.name) if self._is_async else run_blocking(use)
        return result  # type: ignore[no-any-return]

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: Prompt[Concatenate[Any, Rest], R_co], instance: object, owner: type | None = None
    ) -> Callable[Rest, R_co]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        # In a `PromptTestCase`, `prompt = triage` names the prompt under test and makes no method of it.
        if instance is None or (hasattr(owner, "_holds_prompts") and "self" not in inspect.signature(self).parameters):
            return self
        return MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<prompt {self.name}{f' {self.version}' if self.version else ''}>"

    def _trialrun_label(self) -> str:
        return f"{self.name}-{self.version}" if self.version else self.name

    @abstractmethod
    def render(self, *args: P.args, **kwargs: P.kwargs) -> str:
        """What the model is told for these arguments, with the schema of the reply. It makes no call."""

    def with_model(self, model: Model | str) -> Self:
        """A copy that uses another model."""
        changed = self._copy()
        changed._set_model(as_model(model))
        return changed

    def _with_guards(self, guards: tuple[Guard, ...]) -> Self:
        changed = self._copy()
        changed._output_guards += tuple(guard for guard in guards if not guard._on_input)
        changed._add_input_guards(tuple(guard for guard in guards if guard._on_input))
        return changed

    def _with_defaults(self, guards: tuple[Guard, ...], constraints: tuple[str, ...]) -> Self:
        changed = self._with_guards(guards)
        changed._add_constraints(constraints)
        return changed

    def _copy(self) -> Self:
        twin = copy.copy(self)
        twin._last_stats = None
        return twin

    async def _use(self, args: tuple[Any, ...], kwargs: dict[str, Any], spent: list[Call] | None = None) -> Any:
        calls: list[Call] = []
        try:
            result = await self._run(args, kwargs, calls)
            for place, guard in enumerate(self._output_guards):
                # An output that `forbid` has yet to see may hold what it is there to keep in.
                quote = not any(later._keeps_secrets for later in self._output_guards[place:])
                result = await guard._apply(result, f"the output of {self.name}", quote=quote)
            return result
        finally:
            usage = sum((call.usage for call in calls), Usage())
            ms = round(sum(call.ms for call in calls), 1)
            is_timed = bool([call for call in calls if call._source != "mocked"])
            stats = PromptStats(usage, total_cost(call.cost for call in calls), ms, len(calls), is_timed)
            self._last_stats = stats
            if (trial := current_context().concurrent_trial) is not None:
                trial.latest[self] = stats
            if spent is not None:
                spent += calls

    @abstractmethod
    async def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any], calls: list[Call]) -> Any:
        """The result before output guards. Every reply that was paid for goes into `calls`."""

    @abstractmethod
    def _set_model(self, model: Model) -> None: ...

    @abstractmethod
    def _has_guards(self) -> bool: ...

    @abstractmethod
    def _add_constraints(self, constraints: tuple[str, ...]) -> None: ...

    @abstractmethod
    def _add_input_guards(self, guards: tuple[Guard, ...]) -> None: ...
