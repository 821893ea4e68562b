"""Write docs/reference/api.md from the code. A test fails when the page is out of date."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import click
import griffe

import trialrun
from trialrun._cli.main import main

PAGE = Path(__file__).parent / "reference" / "api.md"
WIDTH = 116
HEAD = """\
# Reference

<!-- Written by docs/make_reference.py. Edit the code, then run that. -->

Everything here keeps working in later releases, as do the [marker, fixtures and options](running.md) and the
[stored formats](formats.md). Nothing else is public: no name that starts with `_`, and not the wording of messages.
Import functions and classes from `trialrun`, and probes from `trialrun.probes`.
"""
# Each section takes the names that are defined under these modules.
SECTIONS = {
    "Models": ["_models"],
    "Tests and cases": ["_cases", "_plugin", "_blocks.cassette", "_blocks.gateway", "_blocks.mock"],
    "Checks": ["_checks", "_core.checks"],
    "Traces": ["_core.calls", "_core.messages", "_trace.trace", "_trace.missing", "_core.usage", "_exports.load"],
    "Prompts": ["_prompts"],
    "Agents": ["_agents"],
    "Budgets and tracing": ["_blocks.budget", "_blocks.step", "_blocks.tracer"],
    "Probes": ["probes"],
    "Errors": ["_core.errors"],
}
# Users get these from a function and read them, but cannot import them.
UNNAMED = [
    "_agents.servers.resources.Resource",
    "_agents.servers.resources.ResourceContents",
    "_agents.servers.prompts.ServerPrompt",
    "_agents.servers.prompts.PromptMessages",
    "_agents.servers.elicitation.Elicitation",
    "_checks.calibration.Calibration",
    "_checks.calibration.Disagreement",
    "_checks.fields.FieldMatch",
    "_checks.preference.Preference",
    "_checks.support.Support",
    "_checks.support.Sentence",
    "_prompts.base.PromptStats",
    "_blocks.gateway.Gateway",
    "_blocks.mock.MockLLM",
]
# Users name these in annotations or `except`, and only trialrun makes them.
NOT_BUILT = {"AgentResult", "AsyncMCPClient", "Call", "Completion", "MCPClient", "Prompt", "ScanResult", "Skill"}
NOT_BUILT |= {"Trace", "Verdict", "BudgetExceeded", "_Registry", *(path.rpartition(".")[2] for path in UNNAMED)}
VARIABLES = {
    "CI": "When set, the default [mode](cassettes.md#modes) is `replay`",
    "TRIALRUN_MODEL": "The default model, where no flag, marker or ini key names one",
    "TRIALRUN_JUDGE_MODEL": "The default judge, likewise",
    "TRIALRUN_PRICES": "Your own [prices](models.md#cost), outside pytest",
    "TRIALRUN_CACHE_DIR": "Where the [embedded model](models.md#the-embedded-model) keeps its conversions, and "
    "[blame and mutate](prompt-edits.md#what-both-spend) their replies",
    "TRIALRUN_LOCAL_CONTEXT": "Its context, in tokens",
}


def public_objects() -> dict[str, griffe.Object]:
    package = griffe.load("trialrun", search_paths=[PAGE.parents[2] / "src"])
    found = [package[name] for name in trialrun.__all__]
    found += [package["probes"][str(name)] for name in package["probes"].exports]
    found += [package[path] for path in UNNAMED]
    instances = {"prompt": "_prompts.decorators.PromptSuite.prompt", "registry": "_prompts.versions._Registry"}
    public = {each.name: each.final_target if each.is_alias else each for each in found}
    return public | {name: package[path] for name, path in instances.items()}


def parameters_of(function: griffe.Function) -> list[griffe.Parameter]:
    """Of the overload with the most of them, as some bodies take `**options`."""
    fullest = max([function, *(function.overloads or ())], key=lambda each: len(each.parameters))
    return [each for each in fullest.parameters if each.name not in ("self", "cls") and not each.name.startswith("_")]


def members_of(owner: griffe.Class) -> dict[str, griffe.Object]:
    """Its own, and those of its private bases."""
    bases = [base for base in owner.mro() if base.name in ("Client",)]
    members = {name: member for each in (*bases, owner) for name, member in each.members.items()}
    return {name: member for name, member in members.items() if not name.startswith("_")}


def constructor_of(owner: griffe.Class) -> griffe.Function | None:
    return None if owner.name in NOT_BUILT else owner.members.get("__init__")


def signature(name: str, function: griffe.Function) -> str:
    kinds, parts, previous = griffe.ParameterKind, [], None
    for each in parameters_of(function):
        if previous is kinds.positional_only and each.kind is not previous:
            parts.append("/")
        if each.kind is kinds.keyword_only and previous not in (kinds.keyword_only, kinds.var_positional):
            parts.append("*")
        stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(each.kind, "")
        default = "" if stars or each.default is None else f"={each.default}"
        parts.append(stars + each.name + re.sub(r"=(dict|list)\(\)", "=...", default))
        previous = each.kind
    return f"{name}({', '.join(parts)})"


def entry(title: str, documented: griffe.Object, indent: str = "") -> str:
    text = " ".join(documented.docstring.value.split()) if documented.docstring else ""
    return textwrap.fill(
        f"{title}{text and ' ' + text}",
        WIDTH,
        initial_indent=f"{indent}- ",
        subsequent_indent=f"{indent}  ",
        break_on_hyphens=False,
    )


def describe(name: str, found: griffe.Object, public: dict[str, griffe.Object]) -> Iterator[str]:
    if not found.is_class:
        yield entry(f"**`{signature(name, found) if found.is_function else name}`**", found)
        return
    constructor = constructor_of(found)
    base = next((each.name for each in found.mro() if each.name in public), None)
    yield entry(f"**`{signature(name, constructor) if constructor else name}`**" + (f" (`{base}`)" * bool(base)), found)
    members = members_of(found)
    if plain := [f"`.{each}`" for each, member in members.items() if not (member.is_function or member.docstring)]:
        yield textwrap.fill(", ".join(plain), WIDTH, initial_indent="  - ", subsequent_indent="    ")
    for each, member in members.items():
        if member.is_function or member.docstring:
            yield entry(f"`.{signature(each, member) if member.is_function else each}`", member, "  ")


def surface() -> Iterator[str]:
    """A line for each thing that a user's program can depend on."""
    for name, found in public_objects().items():
        yield name
        callables = {name: constructor_of(found) if found.is_class else found}
        for member, value in members_of(found).items() if found.is_class else ():
            yield f"{name}.{member}"
            callables[f"{name}.{member}"] = value
        for owner, function in callables.items():
            for position, each in enumerate(parameters_of(function) if function and function.is_function else ()):
                if "positional" in each.kind.value:
                    yield f"{owner}({'*' if 'variadic' in each.kind.value else f'#{position + 1} '}{each.name})"
                if "keyword" in each.kind.value:
                    yield f"{owner}({'**' * ('variadic' in each.kind.value)}{each.name}=)"
    for name, command in main.commands.items():
        yield from (f"trialrun {name} {flag}" for option in command.params for flag in option.opts)


def command_help(name: str) -> str:
    command = main.commands[name]
    context = click.Context(command, info_name=f"trialrun {name}", terminal_width=WIDTH, help_option_names=[])
    return f"```text\n{command.get_help(context)}\n```"


def page() -> str:
    public = public_objects()
    parts, left = [HEAD], dict(public)
    for title, modules in SECTIONS.items():
        in_file_order = sorted(left, key=lambda name: (public[name].filepath.as_posix(), public[name].lineno))
        names = [name for m in modules for name in in_file_order if public[name].path.startswith(f"trialrun.{m}")]
        lines = [line for name in names for line in describe(name, left.pop(name), public)]
        parts.append("\n".join([f"## {title}\n", *lines, ""]))
    assert not left, f"Give these a section: {', '.join(left)}"
    parts.append("\n\n".join(["## Commands", *map(command_help, main.commands)]) + "\n")
    rows = [f"| `{name}` | {meaning} |" for name, meaning in VARIABLES.items()]
    parts.append("\n".join(["## Environment variables\n", "| Variable | Meaning |", "|---|---|", *rows, ""]))
    return "\n".join([*parts, "[Providers](models.md#providers) read their usual variables too.\n"])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
