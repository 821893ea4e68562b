"""Carrying trialrun's context into threads. Python starts a new thread, or a pool's job, with an empty one."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from trialrun._core.checks import recently_shown
from trialrun._runtime.branches import Branch, enter_branch, fork

T = TypeVar("T")
Owner = Callable[[], object | None]


@functools.cache
def carry_into_threads(variable: ContextVar[T], value_for_a_thread: Callable[[], T], empty: T, owner: Owner) -> None:
    start = threading.Thread.start

    @functools.wraps(start)
    def start_with_context(thread: threading.Thread) -> None:
        if (value := value_for_a_thread()) is not empty:
            branch = _fork(owner, getattr(thread, "_target", None) or thread, getattr(thread, "_args", ()))
            thread.run = _carrying(variable, value, branch, thread.run)  # type: ignore[method-assign]
        start(thread)

    threading.Thread.start = start_with_context  # type: ignore[method-assign, assignment]


@functools.cache
def carry_into_jobs(executor: Any, variable: ContextVar[T], value_for_a_thread: Callable[[], T], owner: Owner) -> None:
    """A pool's thread may have been started by another caller, so each job brings its own."""
    submit = executor.submit

    @functools.wraps(submit)
    def submit_with_context(pool: object, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return submit(pool, _carrying(variable, value_for_a_thread(), _fork(owner, job, args), job), *args, **kwargs)

    executor.submit = submit_with_context


def _fork(owner: Owner, job: object, arguments: object) -> Branch | None:
    journal = owner()
    return None if journal is None else fork(journal, job, arguments if isinstance(arguments, tuple) else ())


def _carrying(variable: ContextVar[T], value: T, branch: Branch | None, job: Callable[..., Any]) -> Callable[..., Any]:
    return functools.partial(_with, {variable: value, recently_shown: recently_shown.get()}, branch, job)


def _with(
    values: dict[ContextVar[Any], Any], branch: Branch | None, job: Callable[..., T], /, *args: Any, **kwargs: Any
) -> T:
    __tracebackhide__ = True
    for variable, value in values.items():
        variable.set(value)
    enter_branch(branch)
    return job(*args, **kwargs)
