"""One trial that runs ahead of pytest, on a twin of its item with fixtures of its own.

pytest has no public way to set up a test's fixtures twice at once. Every use of its private parts for that is here.
"""

from __future__ import annotations

import copy
import dataclasses
import inspect
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

from trialrun._core.checks import recently_shown
from trialrun._plugin.event_loop import is_async_body
from trialrun._plugin.marker import fixture_definitions
from trialrun._plugin.overlap.output import Held
from trialrun._plugin.series import Series
from trialrun._plugin.trial import Trial
from trialrun._runtime.lanes import Lane, close_lane, enter_lane

if TYPE_CHECKING:
    import asyncio

_THE_TWINS_OWN = ("_instance", "_obj", "_request", "_fixtureinfo", "callspec", "funcargs", "user_properties")


class Job:
    """Making one begins its trial, unless pytest has already begun it."""

    def __init__(self, series: Series, number: int, begun: Trial | None = None) -> None:
        self.series = series
        self.held = Held()
        self.lane = Lane(self)
        self.twin = _twin(series)
        self.is_async = is_async_body(self.twin.obj)
        self._started: float | None = None
        self._ended: float | None = None
        # Set once the body has started.
        self.ending: Future[None] | asyncio.Task[None] | None = None
        self.setup_error: BaseException | None = None
        self._outcome: tuple[object, BaseException | None] = (None, None)
        self._said_in_setup: list[Callable[[], object]] = []
        self._finalizers: list[Callable[[], object]] = []
        self._context = copy_context()
        self.trial = begun or self._context.run(series.begin_ahead, number)
        self._context.run(enter_lane, self.lane)

    @property
    def is_running(self) -> bool:
        return self.ending is not None and not self.ending.done()

    @property
    def seconds(self) -> float:
        """How long its body has run."""
        return 0.0 if self._started is None else (self._ended or time.perf_counter()) - self._started

    @property
    def raised(self) -> BaseException | None:
        return self.setup_error or self._outcome[1]

    def set_up(self) -> None:
        stack = self.twin.session._setupstate.stack
        stack[self.twin] = (self._finalizers, None)
        try:
            self._context.run(self.twin._request._fillfixtures)
        except (Exception, SystemExit, pytest.fail.Exception, pytest.skip.Exception) as error:
            self.setup_error = error
        finally:
            del stack[self.twin]
            self._said_in_setup = self.held.take()

    def start(self, loop: asyncio.AbstractEventLoop | None) -> None:
        """A copy of the context, which a body that never ends would otherwise keep from its own teardown."""
        if loop is not None:
            self.ending = loop.create_task(self._await_body(), context=self._context.copy())
            return
        self.ending = Future()
        threading.Thread(target=self._context.copy().run, args=[self._call_body, self.ending], daemon=True).start()

    def run_here(self) -> None:
        self.ending = Future()
        self._context.run(self._call_body, self.ending)

    def hand_over_fixtures(self) -> None:
        """Stands in for the set-up of the real item."""
        __tracebackhide__ = True
        item: Any = self.series.item
        item.funcargs.update(self.twin.funcargs)
        item.addfinalizer(self.tear_down)
        for say in self._said_in_setup:
            say()
        if self.setup_error is not None:
            self._hand_over_the_rest()
            raise self.setup_error

    def hand_over_result(self) -> object:
        """Stands in for the body of the real item."""
        __tracebackhide__ = True
        self._hand_over_the_rest()
        returned, raised = self._outcome
        if raised is not None:
            raise raised
        return returned

    def abandon(self) -> None:
        """Calls in flight may finish and be recorded. No other starts."""
        self.lane.is_abandoned = True

    def discard(self) -> None:
        """Clean up after a job that pytest will never ask about."""
        self.lane.is_abandoned = self.is_running
        with suppress(Exception, pytest.fail.Exception):
            self.tear_down()
        # pytest may have begun it, and then skipped the test.
        if self.series.ahead.pop(self.trial.number, None) is not None:
            self.trial.close(ran_to_the_end=False)

    def _hand_over_the_rest(self) -> None:
        item = self.series.item
        for say in self.held.take(and_stop=True):
            say()
        item.own_markers += [marker for marker in self.twin.own_markers if marker not in item.own_markers]
        item.user_properties += self.twin.user_properties
        self.twin.user_properties = item.user_properties
        recently_shown().extend(self.lane.checks_shown)

    def tear_down(self) -> None:
        __tracebackhide__ = True
        if not self.lane.is_open:
            return
        if self.is_running:
            self.abandon()
            if self.is_async and self.ending is not None:
                self.ending.cancel()
        # Hooks leave things on the item for fixtures to find, such as the report of the call.
        vars(self.twin).update({n: value for n, value in vars(self.series.item).items() if n not in _THE_TWINS_OWN})
        errors = []
        while self._finalizers:
            try:
                self._context.run(self._finalizers.pop())
            except (Exception, pytest.fail.Exception, pytest.skip.Exception) as error:
                errors.append(error)
        close_lane(self.lane)
        self.twin.funcargs = {}
        if errors:
            raise errors[0] if len(errors) == 1 else BaseExceptionGroup("errors during test teardown", errors[::-1])

    def _body(self) -> Callable[[], Any]:
        return partial(self.twin.obj, **{name: self.twin.funcargs[name] for name in self.twin._fixtureinfo.argnames})

    def _call_body(self, ending: Future[None]) -> None:
        __tracebackhide__ = True
        self._started = time.perf_counter()
        try:
            self._outcome = self._body()(), None
        except BaseException as error:
            if "thread" in str(error).lower() and threading.current_thread() is not threading.main_thread():
                error.add_note("--llm-jobs ran this test in a thread. If that is the cause, mark it llm(serial=True).")
            self._outcome = None, error
        self._ended = time.perf_counter()
        ending.set_result(None)

    async def _await_body(self) -> None:
        __tracebackhide__ = True
        self._started = time.perf_counter()
        try:
            returned = self._body()()
            self._outcome = await returned if inspect.iscoroutine(returned) else returned, None
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self._outcome = None, error
        self._ended = time.perf_counter()


def set_up_wider_fixtures(item: Any) -> None:
    """They come first in pytest's order, and every job shares them."""
    __tracebackhide__ = True
    for name in item.fixturenames:
        if _is_wide(item, name):
            item._request.getfixturevalue(name)


def shares_wider_fixtures(item: Any, other: Any) -> bool:
    mine, theirs = item.callspec, other.callspec
    return all(theirs.params.get(name) is value for name, value in mine.params.items() if _is_wide(item, name))


def _is_wide(item: Any, name: str) -> bool:
    if (scope := getattr(getattr(item, "callspec", None), "_arg2scope", {}).get(name)) is not None:
        return bool(scope.value != "function")
    definitions = item._fixtureinfo.name2fixturedefs.get(name)
    return bool(definitions and definitions[-1].scope != "function")


def _twin(series: Series) -> Any:
    item: Any = series.item
    twin = copy.copy(item)
    vars(twin).pop("setup", None)
    if isinstance(item.parent, pytest.Class):
        vars(twin).pop("_instance", None)
        twin._obj = None
    else:
        twin._obj = series.function
    twin.own_markers, twin.user_properties = list(item.own_markers), []
    if hasattr(item, "callspec"):
        twin.callspec = dataclasses.replace(item.callspec, params=series.fresh_params())
    definitions = {name: list(map(_own_definition, each)) for name, each in fixture_definitions(item).items()}
    twin._fixtureinfo = dataclasses.replace(item._fixtureinfo, name2fixturedefs=definitions)
    twin._initrequest()
    return twin


def _own_definition(definition: Any) -> Any:
    """A definition caches its fixture's value, so each twin needs copies of the function-scoped ones."""
    if definition.scope != "function":
        return definition
    own = copy.copy(definition)
    own.cached_result, own._finalizers = None, []
    return own
