"""What `trialrun blame` asks and finds, for the terminal and as JSON."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from trialrun._core.jsonish import JsonObject
from trialrun._core.messages import shared_prefix
from trialrun._core.text import plural
from trialrun._experiments.blame import Blame, Cause, Suspect, are_one_edit
from trialrun._experiments.edits import Edit
from trialrun._report.experiments import by_reason, estimate, listed, one_line, reason_for

_HEADINGS = {
    "not_the_prompt": "Not the prompt",
    "too_flaky": "Too flaky to tell",
    "failed_before": "Failing already",
    "new": "Nothing to compare with",
    "unmeasured": "Unmeasured",
}
_LONG_START = 100
_MOST_PARTS = 3


@dataclass(eq=False)
class _Group:
    """One edit, as the first test that sends it has it, and how each test has it."""

    edit: Edit
    by_test: dict[str, Edit] = field(default_factory=dict)
    breaks: list[tuple[Suspect, Cause]] = field(default_factory=list)


def question(blame: Blame, ref: str) -> list[str]:
    unrecorded = sum(each.test.outcome == "missed" for each in blame.open)
    counts = {"failing": len(blame.open) - unrecorded, "unrecorded": unrecorded}
    tests = " and ".join(plural(count, f"{kind} test") for kind, count in counts.items() if count)
    price = blame.estimate()
    supposing = "If the unrecorded ones fail, that" if unrecorded else "That"
    return [
        f"Found {plural(len(_groups(blame.open)), 'edit')} since {ref} in the requests of {tests}.",
        "blame runs them live with some edits undone. Their tools really run, with rules removed or put back.",
        f"{supposing} should take {estimate(price, price)}",
    ]


def lines(blame: Blame, ref: str) -> list[str]:
    if all(each.verdict == "passes" for each in blame.suspects):
        live = f" {plural(len(blame.suspects), 'unrecorded test')} passed live." if blame.suspects else ""
        return [f"No llm test fails, so there is nothing to blame.{live}"]
    groups = _groups(blame.suspects)
    causes: dict[tuple[_Group, ...], list[str]] = {}
    for suspect in blame.suspects:
        for cause in suspect.causes:
            guilty = tuple(group for group in groups if group.by_test.get(suspect.test.id) in cause.edits)
            causes.setdefault(guilty, []).append(f"{suspect.test.id}  ({_evidence(cause)})")
    sections = [list(_cause(*each)) for each in sorted(causes.items(), key=lambda each: -len(each[1]))]
    for verdict, heading in _HEADINGS.items():
        if found := [each for each in blame.suspects if each.verdict == verdict]:
            tests = ((_reason(each, ref), each.test.id + _counts(each)) for each in found)
            sections.append([f"{heading} ({plural(len(found), 'test')}):", *by_reason(tests)])
    closing = []
    if causes and (rest := sum(not group.breaks for group in groups)):
        closing.append(f"No failure was traced to the other {'edit' if rest == 1 else f'{rest:,} edits'}.")
    if passing := sum(each.verdict == "passes" for each in blame.suspects):
        closing.append(f"{plural(passing, 'unrecorded test')} passed live.")
    return [line for section in (*sections, closing) if section for line in (*section, "")][:-1]


def findings(blame: Blame, ref: str) -> JsonObject:
    groups = _groups(blame.suspects)
    edits = [
        {
            "place": group.edit.place,
            "removed": group.edit.removed,
            "added": group.edit.added,
            "breaks": [suspect.test.id for suspect, _ in group.breaks],
        }
        for group in groups
    ]
    tests = [
        {
            "id": each.test.id,
            "outcome": each.verdict,
            "reason": _reason(each, ref) or None,
            "causes": [
                [position for position, group in enumerate(groups) if group.by_test.get(each.test.id) in cause.edits]
                for cause in each.causes
            ],
        }
        for each in blame.suspects
    ]
    return {"against": ref, "edits": edits, "tests": tests}


def _groups(suspects: Sequence[Suspect]) -> list[_Group]:
    groups: list[_Group] = []
    known: dict[Edit, _Group] = {}
    for suspect in suspects:
        for edit in suspect.old.edits:
            free = (
                each for each in groups if suspect.test.id not in each.by_test and each.edit not in suspect.old.edits
            )
            group = known.get(edit) or next((each for each in free if are_one_edit(each.edit, edit)), None)
            if group is None or suspect.test.id in group.by_test:
                groups.append(group := _Group(edit))
            known[edit], group.by_test[suspect.test.id] = group, edit
            group.breaks += [(suspect, cause) for cause in suspect.causes if edit in cause.edits]
    return groups


def _cause(guilty: tuple[_Group, ...], tests: list[str]) -> Iterator[str]:
    count = plural(len(tests), "test")
    yield (
        f"This edit breaks {count}:" if len(guilty) == 1 else f"These {len(guilty)} edits break {count}, only together:"
    )
    for group in guilty:
        yield from _shown(group.edit)
    yield "  It breaks:" if len(guilty) == 1 else "  They break:"
    yield from listed(tests)


def _shown(edit: Edit) -> Iterator[str]:
    if edit.kind == "layout":
        yield f"  In {edit.place}, white space or list markers changed."
    elif edit.kind == "move":
        yield from (f"  In {edit.place}, this moved:", f"    {one_line(edit.added)}")
    else:
        yield f"  In {edit.place}:"
        # A long sentence is shown from just before where it changed.
        start = max(shared_prefix(edit.removed, edit.added) - _LONG_START, 0)
        for sign, text in (("-", edit.removed), ("+", edit.added)):
            if text:
                yield f"    {sign} {'...' * bool(start)}{one_line(text[start:])}"


def _evidence(cause: Cause) -> str:
    edits, without = ("it", "without") if len(cause.edits) == 1 else ("all", "with one undone")
    return f"{cause.passes_with} of {cause.trials} trials pass with {edits}, {cause.passes_without} {without}"


def _counts(suspect: Suspect) -> str:
    if suspect.verdict == "unmeasured" or not (suspect.now[1] and suspect.undone[1]):
        return ""
    return "  ({} of {} trials pass as it is, {} of {} with every edit undone)".format(*suspect.now, *suspect.undone)


def _reason(suspect: Suspect, ref: str) -> str:
    if suspect.problem is not None:
        return reason_for(suspect.problem)
    if suspect.verdict == "new":
        return f"It has no recording at {ref}. It is new, or was renamed."
    if suspect.verdict == "failed_before":
        return f"It failed at {ref} too."
    if suspect.verdict == "too_flaky":
        return "No edit makes a difference that stands out from the noise."
    if suspect.verdict != "not_the_prompt":
        return ""
    also = "also " if suspect.old.edits else ""
    parts = suspect.at_the_ref.differs_in[:_MOST_PARTS]
    other = f" Its request {also}differs in {' and '.join(parts)}, which blame does not undo." if parts else ""
    if not suspect.old.edits:
        hint = other or " If the edit is committed, pass --against an earlier ref."
        return f"Its system prompts, tool descriptions and skills are as they were at {ref}.{hint}"
    if suspect.at_the_ref.outcome == "failed":
        return (
            f"It fails with every edit undone, even on the replies recorded at {ref}. "
            "The test or the code has changed, or it failed then too."
        )
    return f"It fails with every edit undone.{other or ' The model may have changed, or it passed by luck.'}"
