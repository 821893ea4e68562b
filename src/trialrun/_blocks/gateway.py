"""`gateway()`: bringing the model calls of another process, or of a client that we cannot intercept, into the trial."""

from __future__ import annotations

import subprocess
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from trialrun._blocks.with_only import WithOnly
from trialrun._core.errors import NotMeasuredError, TrialrunWarning
from trialrun._core.text import plural
from trialrun._intercept.gateway.environment import childs_environment, gateway_variables, parents_settings
from trialrun._intercept.gateway.providers import PROVIDERS
from trialrun._intercept.install import install
from trialrun._runtime.context import current_journal
from trialrun._runtime.credentials import note_environment
from trialrun._runtime.reporting import doubt, warn

if TYPE_CHECKING:
    from trialrun._intercept.gateway.door import Door
    from trialrun._intercept.gateway.exchange import Screen


class Gateway:
    """What `gateway` yields. `url` is its address, with its token. `env` is the environment to give a child."""

    def __init__(self, door: Door) -> None:
        self._door = door
        self.url = door.url
        self.env = childs_environment(door.url)
        # Only the base URLs and placeholder keys, for a child that is to inherit nothing else.
        self._variables = gateway_variables(door.url, parents_settings())

    def _expect_hang_ups(self) -> None:
        """Call this before ending the child on purpose. A call that is cut short is then no error of its own."""
        self._door.expects_hang_ups = True


def gateway() -> AbstractContextManager[Gateway]:
    """Serve the providers' APIs on loopback, so that another process's calls are recorded, traced, mocked and budgeted.

    Start the child with `env=g.env`, which is `os.environ` with base URLs that lead here and placeholders for the
    keys. `g.url` is the address, for a client that is set up in code. In a wider-scoped fixture, each call goes to the
    test that is running. A miss, a spent budget or an outage is an error of the test, even if the child swallows it.
    """
    return WithOnly(serving(), "gateway")


@contextmanager
def serving(
    *, screen: Screen | None = None, on_error: Callable[[NotMeasuredError], None] | None = None
) -> Iterator[Gateway]:
    """`screen` sees each request first, and `on_error` each error that no retry can clear. Neither may block."""
    __tracebackhide__ = True
    from trialrun._intercept.gateway.door import Door

    install()
    note_environment(if_changed=True)
    journal, door = current_journal(), Door(screen, on_error)
    # Once its journal has been settled, this is a fixture's gateway, and pytest reports what that journal holds.
    pending = {} if journal is None else journal.pending
    pending[door] = lambda: None
    raised: Exception | None = None
    try:
        yield Gateway(door)
    except Exception as error:
        raised = error
    except BaseException:
        door.close(wait=False)
        raise
    door.close(wait=True)
    is_a_fixtures = pending.pop(door, None) is None
    _raise_what_the_child_met(door, raised, is_a_fixtures=is_a_fixtures)
    if raised is not None:
        if not door.calls:
            raised.add_note(_no_call(door, has_crashed=isinstance(raised, subprocess.CalledProcessError)))
        raise raised
    if door.calls or door.expects_hang_ups:
        return
    if journal is None or is_a_fixtures:
        # The tests that needed it may have been skipped. An llm test that made no call is doubted for that itself.
        warnings.warn(_no_call(door), TrialrunWarning, stacklevel=4)
    else:
        doubt(_no_call(door))


def _raise_what_the_child_met(door: Door, raised: Exception | None, *, is_a_fixtures: bool) -> None:
    """It is the cause of whatever the block raised, such as the child's exit status."""
    __tracebackhide__ = True
    unowned = door.unowned.journal
    unowned.settle()
    errors = [*([] if door.openers is None or is_a_fixtures else door.openers.standing()), *unowned.errors]
    if errors and raised not in errors:
        raise errors[0] from None
    for message in unowned.doubts:
        doubt(message)
    for message in unowned.warnings:
        warn(message)


def _no_call(door: Door, *, has_crashed: bool = False) -> str:
    *others, last = (provider.addresses[0] for provider in PROVIDERS)
    # A missing package or a syntax error is likelier than a wrong address.
    start = "The child's stderr may say why. If it called a model, start it" if has_crashed else "Start the child"
    message = (
        f"No model call came through the gateway. {start} with env=g.env, and check that its client takes "
        f"its base URL from {', '.join(others)} or {last}."
    )
    if door.without_token:
        message += f" {plural(door.without_token, 'request')} came without the path of that URL, which holds a token."
    if door.met_http2:
        message += " A client spoke HTTP/2, and the gateway speaks HTTP/1.1. Give Node's AWS SDK a NodeHttpHandler."
    return message
