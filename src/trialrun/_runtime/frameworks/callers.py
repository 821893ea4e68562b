"""Naming the agent behind a call. Each framework has a reader, which never imports it.

The readers look at what their frameworks do not promise to keep. One that fails costs the name, and never the call.
"""

from __future__ import annotations

import logging

from trialrun._core.calls import Call
from trialrun._runtime.frameworks import adk, agents_sdk, crewai, langgraph, pydantic_ai

# Those first that a graph's node may run inside it.
_READERS = (agents_sdk.caller, crewai.caller, adk.caller, langgraph.caller)
_log = logging.getLogger("trialrun")


def identify(call: Call) -> None:
    """It must run in the thread and task that made the call. A name from `step(agent=)` stays."""
    if call._role != "subject":
        return
    for find in (langgraph.failed_results, pydantic_ai.failed_results):
        try:
            call._failed_results += tuple(find(call))
        except Exception as error:
            _log.debug("%s could not tell which tools failed: %s", find.__module__, type(error).__name__)
    for read in _READERS:
        try:
            caller = read(call)
        except Exception as error:
            _log.debug("%s could not tell who made a call: %s", read.__module__, type(error).__name__)
            continue
        if caller is not None:
            call._caller, call._agent = caller, call._agent or caller.agent
            return
