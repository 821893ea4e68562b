"""`step`: saying which agent and task the calls in a block belong to."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any

from trialrun._blocks.tracer import Labels, tracers_in_force
from trialrun._core.blocks import WithOnly
from trialrun._core.errors import UsageError
from trialrun._runtime.scopes import open_scopes, scoped


@dataclass(eq=False)
class _Step:
    agent: str | None
    task: str | None
    record: dict[str, Any] = field(default_factory=dict)


def step(
    agent: str | None = None, task: str | None = None, *, kind: str | None = None
) -> AbstractContextManager[dict[str, Any]]:
    """Name the agent and the task of the block's calls, for budgets, tracers and `trace.where(agent=)`.

    What is left out comes from the step around it. The block gets a dict, whose items go into the tracer's lines.
    A step with a `kind`, or with something in that dict, also gets a line of its own, with its time and any error.
    To time a tool, write `with step(kind="tool") as record:` and set `record["tool"]` to its name, with `args` and
    `result` if you like. That line then replaces the one that the tracer would have written for the tool call.
    """
    for name, value in (("agent", agent), ("task", task), ("kind", kind)):
        if value is not None and not isinstance(value, str):
            raise UsageError(f"step() takes {name} as text, but got {value!r}.")
    return WithOnly(_stepping(agent, task, kind), "step")


@contextmanager
def _stepping(agent: str | None, task: str | None, kind: str | None) -> Iterator[dict[str, Any]]:
    __tracebackhide__ = True
    outer = current_labels()
    this = _Step(agent or outer.agent, task or outer.task)
    started, failure = time.perf_counter(), None
    try:
        with scoped(this):
            yield this.record
    except BaseException as error:
        failure = error
        raise
    finally:
        ms = round((time.perf_counter() - started) * 1000, 1)
        for tracer in tracers_in_force() if kind or this.record else ():
            tracer._step_ended(Labels(this.agent, this.task, outer.record), kind or "step", ms, failure, this.record)


def current_labels() -> Labels:
    steps = open_scopes(_Step)
    if not steps:
        return Labels(None, None, {})
    return Labels(steps[-1].agent, steps[-1].task, {name: item for each in steps for name, item in each.record.items()})


def current_agent() -> str | None:
    return current_labels().agent
