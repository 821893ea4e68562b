"""What cassettes and experiments are told of a host's requests: what to match, and which text is the user's."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator, Sequence

from trialrun._agents.coding.bridge import Served
from trialrun._agents.coding.host import Host
from trialrun._agents.skills.skill import Skill
from trialrun._cassettes.keys import HOST
from trialrun._core.jsonish import JsonObject, without
from trialrun._protocols.codec import Request
from trialrun._runtime.reporting import doubt, warn

_FORCED = re.compile(r'<skill name="(?P<skill>[^"]+)" folder="[^"]+">\n(?P<text>.*?)\n</skill>', re.DOTALL)


class HostSender:
    def __init__(self, host: Host, version: str, skills: Sequence[Skill], servers: Sequence[Served]) -> None:
        self.ids = host.ids
        self._host = host
        self._skills = {skill.name: skill for skill in skills}
        self._tools = {host.tool_name(each.name, alias): tool for each in servers for alias, tool in each.tools.items()}
        self.own_tools = {name: tool.name for name, tool in self._tools.items()}
        self._also_matched: JsonObject = {HOST: f"{host.package}@{version}"}

    def as_matched(self, body: JsonObject) -> JsonObject:
        return without(self._host.steadied(body), self._host.metadata) | self._also_matched

    def check_descriptions(self, first: Request) -> None:
        """A host may shorten one, or leave it out. It is then matched all the same, so that an edit is still a miss."""
        listing = _plain(" ".join(each.text for each in first.messages if self._host.catalogue in each.text))
        offered = {tool.name: _plain(tool.description) for tool in first.tools}
        for skill in self._skills.values():
            if not (skill.always or skill._is_manual):
                self._compare(
                    f"the skill {skill.name}", skill.description, listing if f"- {skill.name}" in listing else None
                )
        for name, tool in self._tools.items():
            self._compare(f"the tool {tool.name}", tool.description, offered.get(name))

    def _compare(self, what: str, description: str, sent: str | None) -> None:
        if sent is not None and _plain(description) in sent:
            return
        self._also_matched[f"description of {what}"] = description
        if sent is None:
            doubt(
                f"{self._host.title} did not tell the model of {what}, so a check that it was not used shows nothing."
            )
        else:
            warn(f"{self._host.title} did not send the whole description of {what}. Try a shorter one.")

    def own_texts(self, text: str) -> Iterator[tuple[str, int, int]]:
        for match in self._host.descriptions.finditer(text) if self._host.catalogue in text else ():
            if match["skill"] in self._skills:
                yield f"the description of the skill {match['skill']}", *match.span("text")
        for match in (match for pattern in (*self._host.instructions, _FORCED) for match in pattern.finditer(text)):
            if file := match.groupdict().get("file"):
                yield file, *match.span("text")
            elif match["skill"] in self._skills:
                yield f"the skill {match['skill']}", *match.span("text")


def _plain(text: str) -> str:
    """Claude Code also escapes angle brackets."""
    return " ".join(html.unescape(text).split())
