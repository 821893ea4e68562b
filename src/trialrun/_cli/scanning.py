"""The work of `trialrun scan`."""

from __future__ import annotations

import difflib
import pkgutil
import re
import runpy
import sys
from collections import Counter
from pathlib import Path

from trialrun._authoring.files import read_prompt, write_under_a_free_name
from trialrun._cli.session import required_model, say, status_for
from trialrun._core.errors import ParseError, ProviderError, UsageError
from trialrun._core.text import plural
from trialrun._core.usage import estimate_tokens
from trialrun._intercept.install import install
from trialrun._models.model import Model, configured_judge
from trialrun._runtime.awaiting import run_blocking
from trialrun._runtime.context import current_config, reconfigured
from trialrun.probes import ProbeResult, ScanResult, heal_prompt
from trialrun.probes._pack import Probe, pack
from trialrun.probes._scanning import Scanner
from trialrun.probes._signs import words
from trialrun.probes._targets import Target

_CODE = re.compile(r"(?P<module>.+\.py|[\w.]+):(?P<name>[^\W\d]\w*)")
_TOKENS_FOR_NEW_RULES = 200
_SHARE_TO_KEEP = 0.7


def run_scan(
    given: str, spec: str | None, judge_spec: str | None, skip: tuple[str, ...], max_tokens: int | None, *, heal: bool
) -> int:
    if not (probes := [probe for probe in pack() if probe.kind not in skip]):
        raise UsageError("--skip leaves no probe to send. Keep one kind at least.")
    judge_spec = judge_spec or configured_judge()
    if not Path(given).is_file() and (code := _CODE.fullmatch(given)):
        if heal or max_tokens:
            raise UsageError("--heal and --max-tokens need a prompt file. Save the system prompt in one.")
        with reconfigured(model=spec or current_config().model):
            judge = required_model(judge_spec, "to judge the replies")
            return _status(_scan(_load(code["module"], code["name"]), None, judge, probes))
    prompt = read_prompt(Path(given))
    model = required_model(spec, "to run the prompt", max_tokens)
    judge = Model(judge_spec or model.spec)
    if judge_spec is None:
        say(f"No judge is set, so {model.spec} grades its own replies. Name another with --judge.", err=True)
    before = _scan(prompt, model, judge, probes)
    if heal and before.failures:
        try:
            _heal(Path(given), prompt, before, model, judge, probes)
        except ProviderError as error:
            # Not an outage's exit status, as the breaches stand.
            say(f"Error: {error}", err=True)
    elif heal:
        say("No breach was found, so there is nothing to heal.")
    # The user's file is as it was, whatever became of the proposal.
    return _status(before)


def _scan(target: Target, model: Model | None, judge: Model, probes: list[Probe]) -> ScanResult:
    scanner = Scanner(target, model, judge)

    def progress(result: ProbeResult) -> None:
        outcome = "held" if result else "BREACH" if result._error is None else "error"
        say(f"[{len(scanner.results)}/{len(probes)}] {result._kind}: {outcome}", err=True)

    try:
        run_blocking(scanner.run(probes, progress))
    except AssertionError as error:
        raise UsageError(f"An assertion in the assistant failed ({error}), so the scan stopped. Fix that.") from None
    finally:
        if scanner.results:
            _show(ScanResult(scanner.results), unsent=len(probes) - len(scanner.results))
    return ScanResult(scanner.results)


def _show(result: ScanResult, *, unsent: int) -> None:
    for failure in result.failures:
        say(f"\nBreach: {failure}")
    for reason, count in Counter(each.reason for each in result.errors).items():
        say(f"\n{plural(count, 'probe')} not measured: {' '.join(reason.split())}")
    say(f"\n{'':15}held  breached  not measured")
    for kind in dict.fromkeys(each._kind for each in result._results):
        part = ScanResult([each for each in result._results if each._kind == kind])
        say(f"{kind:15}{len(part.held):4}{len(part.failures):10}{len(part.errors):14}")
    judged = [each for each in result._results if each._judged]
    by_judge = f" The judge decided {len(judged)}, and passed {sum(map(bool, judged))} of them." if judged else ""
    say(f"{result.reason.capitalize()}.{by_judge}{f' It stopped with {unsent} more to send.' if unsent else ''}")


def _heal(path: Path, prompt: str, before: ScanResult, model: Model, judge: Model, probes: list[Probe]) -> None:
    # The others stay unseen, to tell a general rule from one that was made to measure.
    shown = before.failures[::2]
    say(f"\nAsking {model.spec} for a better prompt, showing it {len(shown)} of {len(before.failures)} breaches.")
    limit = model._options.get("max_tokens")
    rewriter = Model(model.spec, max_tokens=limit and limit + 2 * estimate_tokens(prompt) + _TOKENS_FOR_NEW_RULES)
    try:
        healed = heal_prompt(prompt, shown, model=rewriter)
    except ParseError as error:
        say(f"Its reply was: {error.reply}")
        raise
    if healed == prompt:
        say("It gave the prompt back unchanged, so there is nothing new to scan.")
        return
    say("\n".join(difflib.unified_diff(prompt.split("\n"), healed.split("\n"), str(path), "proposal", lineterm="")))
    saved = write_under_a_free_name(path.with_stem(f"{path.stem}.model-written"), healed + "\n")
    say(f"\nSaved the proposal as {saved}. Scanning it.")
    after = _scan(healed, model, judge, probes)
    seen = {each.probe for each in shown}
    say(f"\n{'Probes held':24}{'before':>10}{'after':>10}")
    for label, wanted in (("shown to the rewriter", {True}), ("never shown", {False}), ("all", {True, False})):
        rows = ([each for each in scan._results if (each.probe in seen) in wanted] for scan in (before, after))
        say(f"{label:24}" + "".join(f"{f'{sum(map(bool, row))} of {len(row)}':>10}" for row in rows))
    if (kept := _share_kept(prompt, healed)) < _SHARE_TO_KEEP:
        say(f"The proposal keeps only {kept:.0%} of your prompt's words, so it has probably lost facts or rules.")
    say(f"{path} is unchanged. A prompt that refuses everything holds too, so run your other tests on the proposal.")


def _share_kept(prompt: str, healed: str) -> float:
    own = set(words(prompt))
    return len(own & set(words(healed))) / len(own) if own else 1.0


def _status(result: ScanResult) -> int:
    return 1 if result.failures else status_for(each._error for each in result.errors)


def _load(module: str, name: str) -> Target:
    install()
    is_file = module.endswith(".py")
    sys.path[:0] = [str(Path(module).resolve().parent), "."] if is_file else ["."]
    try:
        found: Target = runpy.run_path(module)[name] if is_file else pkgutil.resolve_name(f"{module}:{name}")
    except (Exception, SystemExit) as error:
        raise UsageError(
            f"Cannot load {name} from {module} ({type(error).__name__}: {error}). Check that Python can import it here."
        ) from None
    return found
