"""Write docs/reference/api.md from the code. A test fails when the page is out of date."""

import functools
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import click
import griffe

import trialrun
from trialrun._cli.main import main

PAGE = Path(__file__).parent / "reference" / "api.md"
WIDTH, CODE_WIDTH = 116, 100
HEAD = """\
# API reference

<!-- Written by docs/make_reference.py. Edit the code, then run that. -->

Everything here keeps working in later releases, as do the [marker, fixtures and options](running.md) and the
[stored formats](formats.md). Nothing else is public: no name that starts with `_`, and not the wording of messages.
Import functions and classes from `trialrun`, and probes from `trialrun.probes`. A class that is marked "not importable"
describes an object that trialrun hands to you.
"""
# In the order of the page. An async form goes with its sync one.
SECTIONS = {
    "Models": "Model Completion",
    "Tests and cases": "prompt_test cases load_cases load_system_prompts mock_llm MockLLM cassette gateway Gateway",
    "Checks": "contains matches same_fields FieldMatch classified similar Similarity score CheckResult",
    "Judges": "judge Verdict supported Support Sentence prefer Preference calibrate Calibration Disagreement",
    "Traces": "Trace MISSING load_traces Call Message ToolCall Tool Image Usage",
    "Prompts": "prompt Prompt PromptStats PromptSuite PromptTestCase retry fallback chain version registry",
    "Guards": "guard input_validator output_validator schema_strict max_length forbid",
    "Agents": "Agent CodingAgent AgentResult Skill simulate stub_tools",
    "MCP": "MCPServer MCPClient AsyncMCPClient Resource ResourceContents ServerPrompt PromptMessages Elicitation",
    "Budgets and tracing": "Budget step Tracer",
    "Probes": "scan ScanResult ProbeResult heal_prompt jailbreaks injections leak_probes topic_escapes",
    "Errors": "TrialrunError TrialrunWarning UsageError CassetteMiss CassetteError ProviderError ParseError JudgeError "
    "GuardError BudgetExceeded MCPServerError",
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
    "_checks.similarity.Similarity",
    "_checks.support.Support",
    "_checks.support.Sentence",
    "_core.images.Image",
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
    "TRIALRUN_LOCAL_CONTEXT": "The embedded model's context, in tokens",
}


@functools.cache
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


def wrapped(text: str, indent: str = "", width: int = WIDTH) -> str:
    return textwrap.fill(text, width, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False)


def paragraphs(documented: griffe.Object) -> list[str]:
    return [" ".join(each.split()) for each in documented.docstring.value.split("\n\n")] if documented.docstring else []


def signature_block(name: str, function: griffe.Function, public: dict[str, griffe.Object]) -> str:
    """It names the result only if the page describes that."""
    result = f" -> {function.returns}" if str(function.returns) in public else ""
    return f"```text\n{wrapped(signature(name, function) + result, '    ', CODE_WIDTH)}\n```"


def member_list(owner: griffe.Class) -> str:
    members = members_of(owner)
    plain = [f"`.{name}`" for name, member in members.items() if not (member.is_function or member.docstring)]
    items = [", ".join(plain)] if plain else []
    for name, member in members.items():
        if member.is_function or member.docstring:
            title = f"`.{signature(name, member) if member.is_function else name}`"
            items.append(": ".join(filter(None, [title, " ".join(paragraphs(member))])))
    return "\n".join(wrapped(f"- {item}", "  ") for item in items)


def describe(name: str, public: dict[str, griffe.Object]) -> Iterator[str]:
    found = public[name]
    yield f"### {name}"
    if (function := constructor_of(found) if found.is_class else found) and function.is_function:
        yield signature_block(name, function, public)
    text = paragraphs(found)
    if found.is_class and (base := next((each.name for each in found.mro() if each.name in public), None)):
        text[0] = f"A kind of `{base}`. {text[0]}"
    if found.path.removeprefix("trialrun.") in UNNAMED:
        text[0] = f"*Not importable.* {text[0]}"
    if f"a{name}" in public:
        text[-1] += f" Its async form is `a{name}`."
    yield from map(wrapped, text)
    if found.is_class and (members := member_list(found)):
        yield members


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
    return f"### trialrun {name}\n\n```text\n{command.get_help(context)}\n```"


def link(title: str) -> str:
    return f"[{title}](#{title.lower().replace(' ', '-')})"


def page() -> str:
    public = public_objects()
    sections = {title: names.split() for title, names in SECTIONS.items()}
    placed = {form for names in sections.values() for name in names for form in (name, f"a{name}")}
    assert placed >= set(public), f"Give these a section: {', '.join(set(public) - placed)}"
    parts = [HEAD, "| Section | Names |\n|---|---|"]
    parts += [f"| {link(title)} | {', '.join(f'`{name}`' for name in names)} |" for title, names in sections.items()]
    parts.append(f"| {link('Commands')} | {', '.join(f'`{name}`' for name in main.commands)} |")
    parts.append(f"| {link('Environment variables')} | {', '.join(f'`{name}`' for name in VARIABLES)} |\n")
    for title, names in sections.items():
        parts.append("\n\n".join([f"## {title}", *(part for name in names for part in describe(name, public))]) + "\n")
    parts.append("\n\n".join(["## Commands", *map(command_help, main.commands)]) + "\n")
    rows = [f"| `{name}` | {meaning} |" for name, meaning in VARIABLES.items()]
    parts.append("\n".join(["## Environment variables\n", "| Variable | Meaning |", "|---|---|", *rows, ""]))
    return "\n".join([*parts, "[Providers](models.md#providers) read their usual variables too.\n"])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
