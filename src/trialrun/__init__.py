"""pytest for LLM prompts, agents, MCP servers and skills.

PYTEST_DONT_REWRITE: this module is often imported before pytest starts, and has no assertions to rewrite.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trialrun._checks.judge import ajudge, judge
    from trialrun._checks.text import contains, matches
    from trialrun._core.calls import Call
    from trialrun._core.checks import CheckResult, Verdict
    from trialrun._core.errors import (
        CassetteError,
        CassetteMiss,
        JudgeError,
        ParseError,
        ProviderError,
        TrialrunError,
        TrialrunWarning,
        UsageError,
    )
    from trialrun._core.messages import Message, Tool, ToolCall
    from trialrun._core.trace import Trace
    from trialrun._core.usage import Usage
    from trialrun._models.model import Completion, Model
    from trialrun._plugin.marker import prompt_test
    from trialrun._tap.cassettes.named import cassette
    from trialrun._tap.mock import mock_llm

__all__ = [
    "Call",
    "CassetteError",
    "CassetteMiss",
    "CheckResult",
    "Completion",
    "JudgeError",
    "Message",
    "Model",
    "ParseError",
    "ProviderError",
    "Tool",
    "ToolCall",
    "Trace",
    "TrialrunError",
    "TrialrunWarning",
    "Usage",
    "UsageError",
    "Verdict",
    "ajudge",
    "cassette",
    "contains",
    "judge",
    "matches",
    "mock_llm",
    "prompt_test",
]

# pytest imports this package on every start, so a name's module is loaded only when the name is used.
_NAMES_BY_MODULE = {
    "_checks.judge": "ajudge judge",
    "_checks.text": "contains matches",
    "_core.calls": "Call",
    "_core.checks": "CheckResult Verdict",
    "_core.errors": (
        "CassetteError CassetteMiss JudgeError ParseError ProviderError TrialrunError TrialrunWarning UsageError"
    ),
    "_core.messages": "Message Tool ToolCall",
    "_core.trace": "Trace",
    "_core.usage": "Usage",
    "_models.model": "Completion Model",
    "_plugin.marker": "prompt_test",
    "_tap.cassettes.named": "cassette",
    "_tap.mock": "mock_llm",
}


def __dir__() -> list[str]:
    return sorted(__all__)


# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names.split():
                globals()[name] = getattr(import_module(f"trialrun.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'trialrun' has no attribute {name!r}")
