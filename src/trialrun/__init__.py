"""pytest for LLM prompts, agents, MCP servers and skills.

PYTEST_DONT_REWRITE: this module is often imported before pytest starts, and has no assertions to rewrite.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trialrun._agents.agent import Agent
    from trialrun._agents.result import AgentResult
    from trialrun._agents.servers.client import AsyncMCPClient, MCPClient
    from trialrun._agents.servers.server import MCPServer
    from trialrun._agents.simulation import asimulate, simulate
    from trialrun._agents.skills.skill import Skill
    from trialrun._agents.stubs import stub_tools
    from trialrun._cases.load import load_cases
    from trialrun._cases.system_prompts import load_system_prompts
    from trialrun._checks.calibration import acalibrate, calibrate
    from trialrun._checks.judge import ajudge, judge
    from trialrun._checks.scoring import score
    from trialrun._checks.support import asupported, supported
    from trialrun._checks.text import contains, matches
    from trialrun._core.calls import Call
    from trialrun._core.checks import CheckResult, Verdict
    from trialrun._core.errors import (
        BudgetExceeded,
        CassetteError,
        CassetteMiss,
        GuardError,
        JudgeError,
        MCPServerError,
        ParseError,
        ProviderError,
        TrialrunError,
        TrialrunWarning,
        UsageError,
    )
    from trialrun._core.messages import Message, Tool, ToolCall
    from trialrun._core.trace import Trace
    from trialrun._core.usage import Usage
    from trialrun._models.model import Model
    from trialrun._models.replies import Completion
    from trialrun._plugin.cases import cases
    from trialrun._plugin.marker import prompt_test
    from trialrun._prompts.base import Prompt
    from trialrun._prompts.combining import chain, fallback, retry
    from trialrun._prompts.decorators import PromptSuite, guard, prompt
    from trialrun._prompts.guards import input_validator, output_validator
    from trialrun._prompts.versions import registry, version
    from trialrun._tap.cassettes.named import cassette
    from trialrun._tap.mock import mock_llm
    from trialrun._tap.spending.budget import Budget
    from trialrun._tap.steps import step
    from trialrun._tap.tracer import Tracer

__all__ = [
    "Agent",
    "AgentResult",
    "AsyncMCPClient",
    "Budget",
    "BudgetExceeded",
    "Call",
    "CassetteError",
    "CassetteMiss",
    "CheckResult",
    "Completion",
    "GuardError",
    "JudgeError",
    "MCPClient",
    "MCPServer",
    "MCPServerError",
    "Message",
    "Model",
    "ParseError",
    "Prompt",
    "PromptSuite",
    "ProviderError",
    "Skill",
    "Tool",
    "ToolCall",
    "Trace",
    "Tracer",
    "TrialrunError",
    "TrialrunWarning",
    "Usage",
    "UsageError",
    "Verdict",
    "acalibrate",
    "ajudge",
    "asimulate",
    "asupported",
    "calibrate",
    "cases",
    "cassette",
    "chain",
    "contains",
    "fallback",
    "guard",
    "input_validator",
    "judge",
    "load_cases",
    "load_system_prompts",
    "matches",
    "mock_llm",
    "output_validator",
    "prompt",
    "prompt_test",
    "registry",
    "retry",
    "score",
    "simulate",
    "step",
    "stub_tools",
    "supported",
    "version",
]

# pytest imports this package on every start, so a name's module is loaded only when the name is used.
_NAMES_BY_MODULE = {
    "_agents.servers.client": "AsyncMCPClient MCPClient",
    "_agents.servers.server": "MCPServer",
    "_agents.agent": "Agent",
    "_agents.result": "AgentResult",
    "_agents.simulation": "asimulate simulate",
    "_agents.skills.skill": "Skill",
    "_agents.stubs": "stub_tools",
    "_cases.load": "load_cases",
    "_cases.system_prompts": "load_system_prompts",
    "_checks.calibration": "acalibrate calibrate",
    "_checks.judge": "ajudge judge",
    "_checks.scoring": "score",
    "_checks.support": "asupported supported",
    "_checks.text": "contains matches",
    "_core.calls": "Call",
    "_core.checks": "CheckResult Verdict",
    "_core.errors": (
        "BudgetExceeded CassetteError CassetteMiss GuardError JudgeError MCPServerError ParseError ProviderError "
        "TrialrunError TrialrunWarning UsageError"
    ),
    "_core.messages": "Message Tool ToolCall",
    "_core.trace": "Trace",
    "_core.usage": "Usage",
    "_models.model": "Model",
    "_models.replies": "Completion",
    "_plugin.cases": "cases",
    "_plugin.marker": "prompt_test",
    "_prompts.base": "Prompt",
    "_prompts.combining": "chain fallback retry",
    "_prompts.decorators": "PromptSuite guard prompt",
    "_prompts.guards": "input_validator output_validator",
    "_prompts.versions": "registry version",
    "_tap.cassettes.named": "cassette",
    "_tap.mock": "mock_llm",
    "_tap.spending.budget": "Budget",
    "_tap.steps": "step",
    "_tap.tracer": "Tracer",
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
