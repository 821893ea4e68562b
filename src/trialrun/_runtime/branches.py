"""Naming the thread, job or task that the running code is in, by where it was started and not by when it runs.

Equal requests that are sent in parallel reach the pipeline in any order. These names tell them apart on replay.
"""

from __future__ import annotations

import contextvars
import functools
import itertools
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary, ref

# A clock that only orders events.
tick = itertools.count(1).__next__


class Branch:
    """`steps` leads to it from its trial: each is a function's name and how often the parent had started that one."""

    __slots__ = ("born", "owner", "started", "steps")

    def __init__(self, owner: object, steps: tuple[str, ...] = (), born: tuple[int, ...] = ()) -> None:
        self.owner = ref(owner)
        self.steps = steps
        # When each step was taken.
        self.born = born
        self.started: dict[str, int] = {}


_of_owner: WeakKeyDictionary[object, Branch] = WeakKeyDictionary()
_of_task: WeakKeyDictionary[object, Branch] = WeakKeyDictionary()
# Not a context variable: frameworks run a job in a copy of its submitter's context, which would hide it.
_of_thread = threading.local()
_has_forked = False
# A chain of tasks that each start the next would otherwise take quadratic memory.
_MOST_STEPS = 12


def current_branch(current_owner: Callable[[], object]) -> Branch | None:
    """The owner is the journal of the trial or fixture. None is the owner's own code."""
    if not _has_forked:
        return None
    owner = current_owner()
    branch = getattr(_of_thread, "branch", None)
    if _of_task and (asyncio := sys.modules.get("asyncio")) and asyncio._get_running_loop() is not None:
        task = asyncio.current_task()
        branch = _of_task.get(task, branch) if task is not None else branch
    return branch if branch is not None and branch.owner() is owner else None


def fork(owner: object, work: object, arguments: Sequence[object] = ()) -> Branch:
    global _has_forked
    _has_forked = True
    parent = current_branch(lambda: owner) or _of_owner.setdefault(owner, Branch(owner))
    name = _name_of(work, arguments)
    parent.started[name] = number = parent.started.get(name, 0) + 1
    return Branch(owner, (*parent.steps, f"{name}:{number}")[-_MOST_STEPS:], (*parent.born, tick())[-_MOST_STEPS:])


def enter_branch(branch: Branch | None) -> None:
    """For a thread or a pool's job, as it begins."""
    _of_thread.branch = branch


@functools.cache
def name_tasks(loop_class: Any, current_owner: Callable[[], object | None]) -> None:
    create_task = loop_class.create_task

    @functools.wraps(create_task)
    def create_named_task(loop: object, coro: object, **options: Any) -> Any:
        task = create_task(loop, coro, **options)
        if (owner := current_owner()) is not None:
            _of_task[task] = fork(owner, coro)
        return task

    loop_class.create_task = create_named_task


def _name_of(work: object, arguments: Sequence[object]) -> str:
    """Counting by name keeps a library's own occasional task from shifting the numbers of the user's."""
    while True:
        if isinstance(work, functools.partial):
            arguments = (*work.args, *arguments)
            work = work.func
        elif isinstance(getattr(work, "__self__", None), contextvars.Context) and arguments:
            work, arguments = arguments[0], arguments[1:]
        else:
            return str(getattr(work, "__name__", None) or type(work).__name__).strip("<>")[:40]
