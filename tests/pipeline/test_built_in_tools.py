"""A provider's own tools are read under the names that they were offered by, with arguments and errors."""

import pytest
from support.upstream import Upstream, call, response

from trialrun._pipeline.wire import WireRequest
from trialrun._protocols.routes import ANTHROPIC, GEMINI, OPENAI_CHAT, OPENAI_RESPONSES, Route


def calls_in(codec, tool, body):
    wire = WireRequest(Route(codec, {"model": "m", "tools": [tool]}), is_own=True)
    made = call(Upstream(response(body)), wire).call
    assert made._incomplete is None
    return made.reply.tool_calls


def facts(calls):
    return [(each.name, each.args, each.error) for each in calls]


FAILED_SHELL = {"stderr": "no", "outcome": {"type": "exit", "exit_code": 2}}


@pytest.mark.parametrize(
    ("offered", "items", "expected"),
    [
        ("web_search_preview", [{"type": "web_search_call", "action": {"query": "q"}}], ({"query": "q"}, None)),
        ("computer_use_preview", [{"type": "computer_call", "action": {"type": "wait"}}], ({"type": "wait"}, None)),
        ("apply_patch", [{"type": "apply_patch_call", "operation": {"path": "a"}}], ({"path": "a"}, None)),
        ("code_interpreter", [{"type": "code_interpreter_call", "id": "i", "code": "1"}], ({"code": "1"}, None)),
        ("programmatic_tool_calling", [{"type": "program", "code": "1"}], ({"code": "1"}, None)),
        (
            "file_search",
            [{"type": "file_search_call", "queries": ["q"], "status": "failed"}],
            ({"queries": ["q"]}, "The provider gives its status as failed."),
        ),
        (
            "shell",
            [
                {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}},
                {"type": "shell_call_output", "call_id": "c", "output": [FAILED_SHELL]},
            ],
            ({"commands": ["ls"]}, "It exited with 2. no"),
        ),
    ],
)
def test_openais(offered, items, expected):
    assert facts(calls_in(OPENAI_RESPONSES, {"type": offered}, {"output": items})) == [(offered, *expected)]


@pytest.mark.parametrize(
    ("item", "error"),
    [({"type": "mcp_call", "error": {"message": "down"}}, "down"), ({"type": "mcp_approval_request"}, None)],
)
def test_a_hosted_mcp_call_goes_by_its_own_name_and_its_servers_type(item, error):
    calls = calls_in(
        OPENAI_RESPONSES, {"type": "mcp"}, {"output": [item | {"name": "refund", "arguments": '{"a": 1}'}]}
    )
    assert facts(calls) == [("refund", {"a": 1}, error)]
    assert "mcp" in calls


def test_a_function_that_was_never_offered_keeps_its_name():
    output = [{"type": "function_call", "name": "web_search"}]
    assert calls_in(OPENAI_RESPONSES, {"type": "web_search_preview"}, {"output": output})[0].name == "web_search"


@pytest.mark.parametrize(
    ("content", "error"),
    [
        ({"return_code": 0}, None),
        ({"return_code": 1}, "It exited with 1."),
        ({"error_code": "unavailable"}, "unavailable"),
    ],
)
def test_anthropics(content, error):
    blocks = [
        {"type": "server_tool_use", "id": "s", "name": "bash_code_execution", "input": {"command": "ls"}},
        {"type": "bash_code_execution_tool_result", "tool_use_id": "s", "content": content},
    ]
    calls = calls_in(ANTHROPIC, {"type": "code_execution_20260120", "name": "code_execution"}, {"content": blocks})
    assert facts(calls) == [("code_execution", {"command": "ls"}, error)]
    assert "bash_code_execution" in calls


SEARCHED = {"groundingMetadata": {"webSearchQueries": ["q"]}}
SEARCH = {"toolCall": {"toolType": "GOOGLE_SEARCH_WEB", "args": {"queries": ["q"]}}}
CRASH = [{"executableCode": {"code": "1/0"}}, {"codeExecutionResult": {"outcome": "OUTCOME_FAILED", "output": "Zero"}}]
FETCHED = {"urlContextMetadata": {"urlMetadata": [{"retrievedUrl": "u", "urlRetrievalStatus": "PAYWALL"}]}}


@pytest.mark.parametrize(
    ("offered", "parts", "metadata", "expected"),
    [
        ("googleSearch", [SEARCH], SEARCHED, ({"queries": ["q"]}, None)),
        ("google_search", [], SEARCHED, ({"queries": ["q"]}, None)),
        ("codeExecution", CRASH, {}, ({"code": "1/0"}, "Zero")),
        ("urlContext", [], FETCHED, ({"urls": ["u"]}, "PAYWALL")),
    ],
)
def test_geminis(offered, parts, metadata, expected):
    body = {"candidates": [{"content": {"parts": [*parts, {"text": "Done."}]}, "finishReason": "STOP", **metadata}]}
    assert facts(calls_in(GEMINI, {offered: {}}, body)) == [(offered, *expected)]


def test_groqs():
    executed = [{"type": "python", "arguments": '{"code": "1"}', "output": "1"}]
    body = {"choices": [{"message": {"content": "1", "executed_tools": executed}}]}
    assert facts(calls_in(OPENAI_CHAT, {"type": "code_interpreter"}, body)) == [
        ("code_interpreter", {"code": "1"}, None)
    ]
