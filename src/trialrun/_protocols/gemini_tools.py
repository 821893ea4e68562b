"""Tool calls in a Gemini reply. A built-in tool shows as a part of its own, or only in the candidate's metadata."""

from __future__ import annotations

import re

from trialrun._core.jsonish import JsonObject, as_object, as_objects, as_text
from trialrun._core.messages import ToolCall, read_tool_call
from trialrun._protocols.endings import unknown_part
from trialrun._protocols.hosted import ran

_BY_TOOL_TYPE = {
    "GOOGLE_SEARCH_WEB": "googleSearch",
    "GOOGLE_SEARCH_IMAGE": "googleSearch",
    "URL_CONTEXT": "urlContext",
    "GOOGLE_MAPS": "googleMaps",
    "FILE_SEARCH": "fileSearch",
    "MEDIA_PROCESSING": "mediaProcessing",
}
_BY_SOURCE = {"web": "googleSearch", "maps": "googleMaps", "retrievedContext": "fileSearch"}
# Most parts are like this, and a long conversation is read again at every turn.
_ONLY_TEXT = ["text"]
_CALLS = ("functionCall", "toolCall", "executableCode")
_NO_CALLS = (
    *("text", "thought", "thoughtSignature", "inlineData", "fileData", "mediaResolution", "mediaProcessing"),
    *("functionResponse", "toolResponse", "codeExecutionResult", "audioTranscription"),
)


def read_calls(parts: list[JsonObject]) -> list[ToolCall]:
    calls: list[ToolCall] = []
    for given in parts:
        if [*given] == _ONLY_TEXT:
            continue
        part = _in_camel_case(given)
        if asked := as_object(part.get("functionCall")):
            calls.append(read_tool_call(asked.get("name"), asked.get("args"), asked.get("id")))
        if used := _in_camel_case(as_object(part.get("toolCall"))):
            name = _BY_TOOL_TYPE.get(as_text(used.get("toolType"))) or used.get("toolName")
            calls.append(ran(read_tool_call(name, used.get("args"), used.get("id"))))
        if code := as_object(part.get("executableCode")):
            arguments = {name: value for name, value in code.items() if name != "id"}
            calls.append(ran(read_tool_call("codeExecution", arguments, code.get("id"))))
        if result := as_object(part.get("toolResponse") or part.get("codeExecutionResult")):
            _add_result(calls, result)
    return calls


def calls_in_metadata(candidate: JsonObject, shown: list[ToolCall]) -> list[ToolCall]:
    """The built-in tools that left their traces here, and are not among the calls that the parts show."""
    grounding = as_object(candidate.get("groundingMetadata"))
    sources = [source for chunk in as_objects(grounding.get("groundingChunks")) for source in chunk]
    used = {_BY_SOURCE[source]: ran(ToolCall(_BY_SOURCE[source])) for source in sources if source in _BY_SOURCE}
    searches = grounding.get("webSearchQueries") or grounding.get("imageSearchQueries")
    if searches and (name := "googleMaps" if list(used) == ["googleMaps"] else "googleSearch"):
        used[name] = ran(ToolCall(name, {"queries": searches}))
    if queries := grounding.get("retrievalQueries"):
        name = "googleMaps" if "googleMaps" in used else "fileSearch"
        used[name] = ran(ToolCall(name, {"queries": queries}))
    if pages := as_objects(as_object(candidate.get("urlContextMetadata")).get("urlMetadata")):
        statuses = [as_text(page.get("urlRetrievalStatus")) for page in pages]
        failure = next((status for status in statuses if not status.endswith("SUCCESS")), None)
        call = ToolCall("urlContext", {"urls": [page.get("retrievedUrl") for page in pages]})
        used["urlContext"] = ran(call, error=failure)
    return [call for name, call in used.items() if all(each.name != name for each in shown)]


def unknown_field(parts: list[JsonObject]) -> str | None:
    """Why these parts may hold a call that is not read. A part has no type, and is known by its fields."""
    for given in parts:
        if [*given] == _ONLY_TEXT:
            continue
        part = _in_camel_case(given)
        for name, value in part.items():
            if name in _CALLS:
                is_blank = not as_object(value) and not any(
                    part.get(other) for other in ("text", *_CALLS) if other != name
                )
                if is_blank or (value and not as_object(value)):
                    return "it holds a blank tool call"
                if as_object(value).get("partialArgs") or as_object(value).get("willContinue"):
                    return "a tool call's arguments came in pieces, which trialrun does not join"
            elif value and name not in _NO_CALLS and not name.endswith("Metadata"):
                return unknown_part(name)
    return None


def _add_result(calls: list[ToolCall], result: JsonObject) -> None:
    for position, call in reversed(list(enumerate(calls))):
        if call._is_hosted and result.get("id") in (None, call.id):
            outcome = result.get("outcome")
            error = None if outcome in (None, "OUTCOME_OK") else result.get("output") or outcome
            calls[position] = ran(call, result.get("output") or result.get("response"), error)
            return


def _in_camel_case(fields: JsonObject) -> JsonObject:
    return {
        re.sub("_(.)", lambda letter: letter[1].upper(), name) if "_" in name else name: value
        for name, value in fields.items()
    }
