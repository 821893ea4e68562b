"""A server's entry in the mcp.json of Claude Code, Claude Desktop, Cursor or VS Code."""

from __future__ import annotations

import io
import json
import os
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from trialrun._agents.servers.address import Address
from trialrun._agents.servers.secrets import note_settings
from trialrun._core.encodings import to_text
from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject, as_object, as_objects, as_text, to_json
from trialrun._core.redaction import note_secrets
from trialrun._core.text import printable, shorten, suggest
from trialrun._runtime.context import current_config
from trialrun._runtime.files import shown

_STRING = r'("(?:[^"\\\n]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*[\s\S]*?\*/")
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[}}\]])")
_VARIABLE = re.compile(r"\$\{((?:[^{}]|\$\{[^{}]*\})+)\}")
_FROM_THE_ENVIRONMENT = re.compile(r"(?s)(?:env:)?([A-Za-z_]\w*)(?::-(.*))?")
_OVER_HTTP = ("http", "streamable-http", "streamablehttp", "streamable_http")


@dataclass(frozen=True)
class Entry:
    """`fields` are as the file has them. `given` are variables or headers from the caller, which are not expanded."""

    path: Path
    name: str
    workspace: Path
    fields: JsonObject = field(repr=False)
    inputs: dict[str, JsonObject] = field(repr=False)
    given: dict[str, str] = field(default_factory=dict, repr=False)
    cwd: str | None = None

    @property
    def is_remote(self) -> bool:
        return "url" in self.fields

    def address(self) -> Address:
        """For starting the server, which needs every variable."""
        missing: dict[str, None] = {}
        address = self._expanded(lambda variable: self._value_of(variable, missing), self._env_file)
        if missing:
            raise self.error(f"needs the environment variable{'s' * (len(missing) > 1)} {' and '.join(missing)}.")
        if "headersHelper" in self.fields and not self.given:
            raise self.error("gets its headers from a headersHelper, which trialrun does not run. Pass headers=.")
        return address

    def as_far_as_known(self) -> Address:
        """A replay needs none of the variables, nor the envFile."""

        def env_file(path: Path) -> dict[str, str]:
            with suppress(UsageError):
                return self._env_file(path)
            return {}

        return self._expanded(lambda variable: self._value_of(variable, {}), env_file)

    def as_written(self) -> Address:
        """With only its folders filled in, so that it is the same on a machine that lacks its secrets."""
        return self._expanded(lambda variable: None, lambda path: {})

    def error(self, problem: str) -> UsageError:
        """No message shows a value, since it may be a key."""
        return UsageError(printable(f"The server {self.name!r} in {shown(self.path)} {problem}"))

    def _expanded(self, value_of: Callable[[str], str | None], env_file: Callable[[Path], dict[str, str]]) -> Address:
        folders = {
            **dict.fromkeys(("workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR"), str(self.workspace)),
            **dict.fromkeys(("pathSeparator", "/"), os.sep),
            "workspaceFolderBasename": self.workspace.name,
            "CLAUDE_PLUGIN_ROOT": str(self.path.parents[1 if self.path.parent.name == ".claude-plugin" else 0]),
            "userHome": os.path.expanduser("~"),  # noqa: PTH111
        }

        def filled(match: re.Match[str]) -> str:
            value = folders.get(match[1].partition(":-")[0]) or value_of(match[1])
            if value is not None and match[1].endswith(f":-{value}"):
                return _VARIABLE.sub(filled, value)
            return match[0] if value is None else value

        def expand(value: object) -> str:
            return _VARIABLE.sub(filled, value if isinstance(value, str) else to_json(value))

        def path(value: str) -> str:
            return re.sub(r"^~(?=[\\/]|$)", lambda _: folders["userHome"], expand(value))

        fields, replaced = self.fields, {name.lower() if self.is_remote else name for name in self.given}
        settings = {
            name: expand(value)
            for name, value in as_object(fields.get("headers" if self.is_remote else "env")).items()
            if value is not None and (name.lower() if self.is_remote else name) not in replaced
        }
        if self.is_remote:
            return Address(url=expand(fields["url"]).strip(), settings=settings | self.given)
        words = [fields["command"], *fields.get("args", ())]
        # Cursor takes a whole command line there.
        if len(words) == 1 and re.match(r"[\w.-]+\s", words[0]):
            with suppress(ValueError):
                words = shlex.split(words[0], posix=os.name != "nt")
        loaded = env_file(self.workspace / path(fields["envFile"])) if "envFile" in fields else {}
        cwd = self.cwd or str(self.workspace / path(fields.get("cwd", "")))
        return Address(command=list(map(path, words)), settings=loaded | settings | self.given, cwd=cwd)

    def _value_of(self, variable: str, missing: dict[str, None]) -> str | None:
        if variable.startswith("input:"):
            # VS Code asks its user for these.
            described = self.inputs.get(variable.removeprefix("input:"), {})
            name = re.sub(r"\W", "_", variable.removeprefix("input:")).upper()
            value = os.environ.get(name, as_text(described["default"]) if "default" in described else None)
            note_secrets([value] if value and described.get("password") else [])
            needed = f"{name} (for ${{{variable}}})"
        elif match := _FROM_THE_ENVIRONMENT.fullmatch(variable):
            needed = name = match[1]
            value = os.environ.get(name, match[2])
            own = as_object(self.fields.get("env")) | self.given
            if value is None and variable == name and name in own and "${" not in str(own[name]):
                # It is for the program to expand, as mcp-remote does.
                return None
        else:
            return None
        if value is None:
            missing[needed] = None
        else:
            note_settings({name: value})
        return value

    def _env_file(self, path: Path) -> dict[str, str]:
        from dotenv import dotenv_values

        try:
            text = _text_of(path)
        except UsageError as error:
            raise self.error(f"has an envFile. {error}") from None
        values = dotenv_values(stream=io.StringIO(text), interpolate=False)
        return {name: value for name, value in values.items() if value is not None}


def read_entry(path: Path, name: str) -> Entry:
    __tracebackhide__ = True
    document = _parsed(path)
    # VS Code's settings.json has them one level down.
    document = as_object(document.get("mcp")) or document
    workspace = path.parent.parent if path.parent.name in (".vscode", ".cursor") else path.parent
    servers = as_object(document.get("servers")) | as_object(document.get("mcpServers"))
    # ~/.claude.json has those of each project, which come before the user's.
    root = Path(current_config().root or Path.cwd())
    for folder in reversed([root, *root.parents]):
        own = as_object(as_object(as_object(document.get("projects")).get(folder.as_posix())).get("mcpServers"))
        servers, workspace = servers | own, folder if name in own else workspace
    # A Claude Code plugin's file may have nothing else.
    servers = servers or {key: each for key, each in document.items() if {"command", "url"} & as_object(each).keys()}
    if not servers:
        raise UsageError(f'{shown(path)} has no MCP servers. They belong under "mcpServers", or "servers" for VS Code.')
    if not isinstance(name, str) or name not in servers:
        said = f"has no server named {name!r}.{suggest(str(name), servers)} It has {shorten(', '.join(servers), 300)}."
        raise UsageError(printable(f"{shown(path)} {said}"))
    fields = {key: value for key, value in as_object(servers[name]).items() if value not in (None, "")}
    inputs = {as_text(each.get("id")): each for each in as_objects(document.get("inputs"))}
    entry = Entry(path, name, workspace, fields, inputs)
    _check(entry)
    return entry


def _check(entry: Entry) -> None:
    __tracebackhide__ = True
    fields = entry.fields
    if ("command" in fields) == ("url" in fields):
        raise entry.error('must have either a "command" or a "url".')
    kind = str(fields.get("type", "")).lower()
    if kind in ("sse", "ws"):
        raise entry.error(f"has the type {kind!r}, which trialrun does not speak. Use its streamable HTTP address.")
    if kind not in ("", *(_OVER_HTTP if entry.is_remote else ("stdio",))):
        raise entry.error(f'has the type {kind!r}. That must be "stdio" with a "command", or "http" with a "url".')
    kinds = dict.fromkeys(("command", "url", "cwd", "envFile"), (str, "a string"))
    kinds |= {"args": (list, "a list"), "env": (dict, "an object"), "headers": (dict, "an object")}  # type: ignore[dict-item]
    for key, (wanted, called) in kinds.items():
        if key in fields and not isinstance(fields[key], wanted):
            raise entry.error(f'must have {called} as its "{key}".')
    address = entry.as_written()
    for variable in _VARIABLE.findall(
        "\n".join([*(address.command or [address.url or ""]), *address.settings.values()])
    ):
        # Anything else in that form may be for a shell, or a template.
        if re.match(r"(?:command|config|workspaceFolder):|user_config\.", variable):
            raise entry.error(f"uses ${{{variable}}}, which only its editor knows. Use an environment variable.")


def _parsed(path: Path) -> JsonObject:
    """Comments and trailing commas become spaces, so that an error's line and column are the file's."""
    __tracebackhide__ = True
    text = _text_of(path)
    for pattern in (_COMMENT, _TRAILING_COMMA):
        text = pattern.sub(lambda match: match[1] or re.sub(".", " ", match[0]), text)
    try:
        return as_object(json.loads(text))
    except json.JSONDecodeError as error:
        problem = f"{shown(path)}, line {error.lineno}, column {error.colno}: this is not valid JSON. {error.msg}."
    # Outside the handler, as that exception holds the whole file.
    raise UsageError(problem)


def _text_of(path: Path) -> str:
    __tracebackhide__ = True
    try:
        reading = to_text(path.read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot read {shown(path)}: {error.strerror or error}.") from None
    if reading is None:
        raise UsageError(f"Cannot read {shown(path)}, as its encoding is unknown. Save it as UTF-8.")
    return reading[0]
