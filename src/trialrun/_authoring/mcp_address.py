"""How the user said to reach a server: once as an `MCPServer`, and once as the source of one."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from trialrun._agents.servers.server import MCPServer
from trialrun._authoring.files import relative, slug
from trialrun._authoring.literals import Code, Invocation, statement
from trialrun._core.errors import UsageError
from trialrun._core.redaction import redact

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_LAUNCHER = re.compile(r"(?i)python[\d.]*|py|node|npx|uvx?|run|bunx?|deno|docker|pipx|index|main|__main__|dist|build")


@dataclass(frozen=True)
class Address:
    """`variables` names, for each header or variable that the server gets, the variable of ours with its value."""

    url: str | None
    command: list[str]
    variables: dict[str, str]
    allow_writes: list[str]

    def server(self) -> MCPServer:
        values = {name: os.environ[variable] for name, variable in self.variables.items()}
        if self.url is not None:
            return MCPServer(url=self.url, headers=values, allow_writes=self.allow_writes)
        return MCPServer(command=self.command, env=values, allow_writes=self.allow_writes)

    @property
    def name(self) -> str:
        if self.url is not None:
            return slug(urlsplit(self.url).hostname or "", "server")
        parts = (part for word in self.command if not word.startswith("-") for part in re.split(r"[/\\]", word)[-1:])
        stems = (re.sub(r"\.\w+$|@[\w.]+$", "", part) for part in parts)
        return slug(next((stem for stem in stems if not _LAUNCHER.fullmatch(stem)), ""), "server")

    def source(self, folder: Path) -> tuple[str, str]:
        """The imports and the `return` that give this server in a test in `folder`. They hold no variable's value."""
        if any(redact(word) != word for word in [self.url or "", *self.command]):
            raise UsageError(
                "The command or address holds a secret, which would be written into the test. Pass it with --env or "
                "--header."
            )
        values = {name: Code(f'os.environ["{variable}"]') for name, variable in self.variables.items()}
        imports = ["import os"] if values else []
        command: list[object] = [*self.command]
        if self.command and _is_this_python(self.command[0]):
            command[0] = Code("sys.executable")
            imports.append("import sys")
        if self.url is not None:
            options: dict[str, object] = {"url": self.url, "headers": values}
        else:
            imports.append("from pathlib import Path")
            start = Invocation("Path", [Code("Path(__file__).parent"), relative(Path(), folder)])
            options = {"command": command, "cwd": start, "env": values}
        given = {name: value for name, value in options.items() if value} | {"allow_writes": self.allow_writes}
        return "".join(f"{line}\n" for line in imports), statement("return ", Invocation("MCPServer", [], given), 1)


def _is_this_python(program: str) -> bool:
    """Elsewhere it has another path, and its environment may not be activated."""
    found = Path(shutil.which(program) or "")
    return found.name.lower().startswith("python") and found.parent.absolute() == Path(sys.executable).parent


def read_address(words: tuple[str, ...], env: tuple[str, ...], headers: tuple[str, ...], allow: list[str]) -> Address:
    is_url = len(words) == 1 and re.match(r"(?i)https?://", words[0]) is not None
    if env if is_url else headers:
        raise UsageError("--env is for a command, and --header for an address. Use the other one.")
    variables = {name: name for name in env} | {each.partition("=")[0]: each.partition("=")[2] for each in headers}
    # No message repeats what was typed, which may be the secret itself.
    if not all(
        name and _VARIABLE.fullmatch(variable) and variable in os.environ for name, variable in variables.items()
    ):
        raise UsageError(
            "--env and --header take the name of an environment variable that is set, and never its value, as in "
            "--env API_KEY or --header Authorization=AUTH_HEADER."
        )
    return Address(words[0], [], variables, allow) if is_url else Address(None, _command(words), variables, allow)


def _command(words: tuple[str, ...]) -> list[str]:
    if len(words) > 1 or os.path.lexists(words[0]):
        return list(words)
    splitter = shlex.shlex(words[0], posix=True)
    # On Windows a backslash separates folders.
    splitter.whitespace_split, splitter.commenters, splitter.escape = True, "", "" if os.name == "nt" else "\\"
    try:
        command = list(splitter)
    except ValueError:
        command = []
    if not command:
        raise UsageError("The command is empty or has an unclosed quote. Write it as: trialrun mcp -- python server.py")
    return command
