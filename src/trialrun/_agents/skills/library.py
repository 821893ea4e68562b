"""An agent's skills, shown in stages: a catalogue, then a skill's instructions, then its files.

Every word here is part of users' recorded requests, so it must never change.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from trialrun._agents.skills.bundle import UnreadableError, list_files, read_file
from trialrun._agents.skills.skill import Skill
from trialrun._agents.toolbox import Offer, failed
from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject, as_text
from trialrun._core.messages import Tool, ToolCall
from trialrun._core.text import suggest
from trialrun._runtime.reporting import record_error

LOAD_SKILL = "load_skill"
READ_SKILL_FILE = "read_skill_file"
_CATALOGUE = (
    "You have skills: instructions for particular kinds of task. When a task matches a skill's description, call "
    f"{LOAD_SKILL} with its name before you go on, then follow what it says.\n\n"
    "<available_skills>\n{}\n</available_skills>"
)
_MOST_FILES_LISTED = 200


class Library:
    def __init__(self, skills: Sequence[Skill]) -> None:
        names = [skill.name for skill in skills]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise UsageError(f"Two skills are named {twice!r}. To compare versions, give each to an agent of its own.")
        self._skills = {skill.name: skill for skill in skills}
        self._on_demand = {skill.name: skill for skill in skills if not (skill.always or skill._is_hidden)}
        self._forced = [skill for skill in skills if skill.always]
        # Those that the model is told of.
        self.shown = [*self._forced, *self._on_demand.values()]
        self._with_files = {skill.name: skill for skill in self.shown if _files(skill)}

    def system_text(self) -> str:
        entries = [f"- {skill.name}: {' '.join(skill.description.split())}" for skill in self._on_demand.values()]
        catalogue = [_CATALOGUE.format("\n".join(entries))] if entries else []
        return "\n\n".join([*map(_in_full, self._forced), *catalogue])

    def offers(self) -> list[Offer]:
        # Not bound methods, which `--llm-jobs` does not look into, so that trials which share the agent can overlap.
        load, read = partial(Library._load, self), partial(Library._read, self)
        offers = []
        if self._on_demand:
            schema = _schema(name={"type": "string", "enum": list(self._on_demand)})
            offers.append(Offer(Tool(LOAD_SKILL, "Load the instructions of a skill.", schema), "skills=", load))
        if self._with_files:
            schema = _schema(name={"type": "string", "enum": list(self._with_files)}, path={"type": "string"})
            description = (
                "Read a file that comes with a skill. Give the skill's name, and the path as the skill lists it."
            )
            offers.append(Offer(Tool(READ_SKILL_FILE, description, schema), "skills=", read))
        return offers

    def find(self, name: str) -> Skill:
        """Refuses a skill that could never have been used: under `not`, the check would pass for ever."""
        if (skill := self._skills.get(name)) is None:
            raise record_error(
                UsageError(
                    f"The agent has no skill named {name!r}, so this check could never be true."
                    f"{suggest(str(name), self._skills)} It has {', '.join(self._skills) or 'no skills'}."
                )
            )
        if skill._is_manual and not skill.always:
            raise record_error(
                UsageError(
                    f"The skill {name} sets disable-model-invocation, so a model may not choose it and this check "
                    "should never be true. Test its instructions with Skill.from_path(..., always=True)."
                )
            )
        return skill

    def was_used(self, skill: Skill, calls: Sequence[ToolCall]) -> bool:
        """Asking counts, even if the run ended before the answer: the description has done its work by then."""
        return skill.always or any(
            call.name in (LOAD_SKILL, READ_SKILL_FILE) and call.args.get("name") == skill.name for call in calls
        )

    async def _load(self, call: ToolCall, within: float) -> ToolCall:
        if (skill := self._on_demand.get(as_text(call.args.get("name")))) is None:
            return failed(call, f"name must be one of: {', '.join(self._on_demand)}.")
        return replace(call, result=_in_full(skill))

    async def _read(self, call: ToolCall, within: float) -> ToolCall:
        skill = self._with_files.get(as_text(call.args.get("name")))
        if skill is None or skill._folder is None:
            return failed(call, f"name must be one of: {', '.join(self._with_files)}.")
        try:
            return replace(call, result=read_file(skill._folder, as_text(call.args.get("path"))))
        except UnreadableError as error:
            return failed(call, str(error))


def _in_full(skill: Skill) -> str:
    files = _files(skill)
    lines = [f"- {path}" for path in files[:_MOST_FILES_LISTED]]
    if len(files) > _MOST_FILES_LISTED:
        lines.append(f"(and {len(files) - _MOST_FILES_LISTED} more)")
    listing = "\n".join([f"\n\nFiles that you can read with {READ_SKILL_FILE}:", *lines]) if files else ""
    return f'<skill name="{skill.name}">\n{skill.instructions}{listing}\n</skill>'


def _files(skill: Skill) -> list[str]:
    return [] if skill._folder is None else list(list_files(skill._folder))


def _schema(**properties: JsonObject) -> JsonObject:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
