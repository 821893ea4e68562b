"""Tools that a provider defines. Their calls often go by another name than the one that a request offers them by."""

from __future__ import annotations

from dataclasses import replace

from trialrun._core.jsonish import JsonObject, as_object, as_text, to_json
from trialrun._core.messages import Message, Tool, ToolCall

# By offered name: what the tool's calls are named in a reply.
_CALLED = {
    **dict.fromkeys(("web_search_preview", "web_search_preview_2025_03_11", "web_search_2025_08_26"), ("web_search",)),
    "computer_use_preview": ("computer",),
    "programmatic_tool_calling": ("program",),
    "video_read": ("video_metadata",),
    "x_search": ("x_keyword_search", "x_semantic_search", "x_user_search", "x_thread_fetch"),
    "code_execution": ("bash_code_execution", "text_editor_code_execution", "codeExecution"),
    "code_interpreter": ("python",),
    "browser_search": ("search", "browser.search", "browser.open", "browser.find"),
    **dict.fromkeys(("google_search", "googleSearchRetrieval", "google_search_retrieval"), ("googleSearch",)),
    **dict.fromkeys(("enterpriseWebSearch", "enterprise_web_search"), ("googleSearch",)),
    **dict.fromkeys(("parallelAiSearch", "parallel_ai_search", "exaAiSearch", "exa_ai_search"), ("googleSearch",)),
    "url_context": ("urlContext",),
    "google_maps": ("googleMaps",),
    **dict.fromkeys(("file_search", "retrieval"), ("fileSearch",)),
}


def offered_names(tools: list[Tool]) -> dict[str, str]:
    """By the name in a reply, the name that the request used, where they differ."""
    offered = [tool.name for tool in tools]
    return {called: name for name in offered if name in _CALLED for called in _CALLED[name] if called not in offered}


def as_offered(message: Message, names: dict[str, str]) -> Message:
    """A call still answers to its own name too."""
    if not message.tool_calls:
        return message
    calls = [
        replace(call, name=names[call.name], _aliases=(call.name, *call._aliases))
        if call._is_built_in and call.name in names
        else call
        for call in message.tool_calls
    ]
    return replace(message, tool_calls=calls)


def ran(call: ToolCall, output: object = None, error: object = None) -> ToolCall:
    """A call that the provider ran itself, with what came of it."""
    said = as_text(as_object(error).get("message")) or _text(error)
    return replace(
        call, result=_text(output) or call.result, error=call.error or said, _is_built_in=True, _is_hosted=True
    )


def exit_error(result: JsonObject, code: object) -> str | None:
    """For a command that ended with this status."""
    return f"It exited with {code}. {as_text(result.get('stderr'))}".strip() if code else None


def _text(value: object) -> str | None:
    return (as_text(value) or to_json(value)) if value else None
