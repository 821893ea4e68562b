"""The work of `trialrun blame` and `trialrun mutate`: look for free, ask, spend, and report."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar, cast

import click

from trialrun._cli.pytest_job import run_job
from trialrun._cli.session import say
from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject, to_utf8
from trialrun._core.redaction import redact_json
from trialrun._experiments.blame import Blame, Looking
from trialrun._experiments.history import Checkout, check_out_cassettes
from trialrun._experiments.job import Job
from trialrun._experiments.mutate import Mutate
from trialrun._experiments.recordings import folder_for, open_folder
from trialrun._experiments.rounds import Experiment, Result
from trialrun._experiments.survey import Surveyed
from trialrun._report import blame as blame_report
from trialrun._report import mutation
from trialrun._report.experiments import first_line
from trialrun._results.record import OUTAGE_STATUS
from trialrun._runtime.context import current_journal
from trialrun._runtime.files import write_atomically

E = TypeVar("E", bound=Experiment)
_FINDINGS_FORMAT = 1
_INTERRUPTED_STATUS = 130
_RESUME = "The same command goes on from here, and pays for no reply twice."


class Options(NamedTuple):
    budget: float | None
    yes: bool
    json_path: str | None
    pytest_arguments: tuple[str, ...]


def run_blame(ref: str, options: Options) -> int:
    with _interruptible(), tempfile.TemporaryDirectory() as folder:
        checkout = check_out_cassettes(ref, Path(folder))
        survey = _survey(options)
        tests = survey.tests.values()
        looking = Looking(tests)
        blame = Blame(_run(looking, survey, options, checkout).suspects if looking.suspects else [], tests)
        if blame.open:
            _ask(blame_report.question(blame, ref), blame.estimate().usd, options)
            blame = _run(blame, survey, options)
    say("\n".join(blame_report.lines(blame, ref)))
    _write(options.json_path, "Findings", _json(blame_report.findings(blame, ref)))
    return _conclude(each.problem for each in blame.suspects if each.problem)


def run_mutate(html: str | None, options: Options) -> int:
    with _interruptible():
        survey = _survey(options)
        tests = list(survey.tests.values())
        if not any(test.outcome == "passed" for test in tests):
            raise UsageError(_why_none_passes(tests))
        mutate = Mutate(tests)
        if not mutate.instructions:
            raise UsageError(
                "These tests send no system prompt, tool description or skill, so there is none to mutate."
            )
        _ask(mutation.question(mutate), mutate.estimate()[1].usd, options)
        mutate = _run(mutate, survey, options)
    say("\n".join(mutation.lines(mutate)))
    _write(options.json_path, "Findings", _json(mutation.findings(mutate)))
    from trialrun._report.html.mutation import render_mutation

    _write(html or str(survey.folder / "mutate.html"), "The prompts, marked up", to_utf8(render_mutation(mutate)))
    return _conclude(problem for each in mutate.instructions for problem in each.problems.values())


@contextmanager
def _interruptible() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say("Interrupted.", err=True)
        raise SystemExit(_INTERRUPTED_STATUS) from None


def _survey(options: Options) -> Job:
    survey = run_job(Job(folder=folder_for(Path())), options.pytest_arguments)
    if not survey.tests:
        raise UsageError("pytest found no llm test here.")
    return survey


def _why_none_passes(tests: list[Surveyed]) -> str:
    if any(test.outcome == "missed" for test in tests):
        return "These tests have no recordings of their present prompts, which mutate starts from. Run pytest first."
    reason = next((f" {test.id}: {first_line(test.reason)}" for test in tests if test.outcome == "error"), "")
    return f"No llm test passes, so none can notice that a rule is gone.{reason}"


def _ask(question: list[str], usd: float | None, options: Options) -> None:
    if options.budget is not None and usd is None:
        raise UsageError("--budget needs the price of every model that these tests call. Add it to llm_prices.")
    say("\n".join(question))
    if (folder_for(Path()) / "cassettes").exists():
        say("Trials that an earlier run has paid for are free.")
    if options.budget is not None and usd is not None and usd > options.budget:
        say(f"It stops at --budget={options.budget:g}, and what it has not reached by then is unmeasured.")
    try:
        if not (options.yes or click.confirm("Go ahead?")):
            raise click.Abort
    except click.Abort as abort:
        say("Nothing was spent. Pass --yes to go ahead without being asked.")
        raise SystemExit(_INTERRUPTED_STATUS if isinstance(abort.__context__, KeyboardInterrupt) else 1) from None
    say()


def _run(experiment: E, survey: Job, options: Options, checkout: Checkout | None = None) -> E:
    job = replace(survey, experiment=experiment, checkout=checkout)
    if job.is_live:
        try:
            open_folder(job.folder)
        except OSError as error:
            raise UsageError(f"Cannot keep replies in {job.folder}: {error}. Set TRIALRUN_CACHE_DIR.") from None
    budget = [] if options.budget is None else [f"--llm-budget={options.budget}"]
    job = run_job(job, [*options.pytest_arguments, *budget])
    survey.dearest = job.dearest
    if (journal := current_journal()) is not None:
        journal.calls += job.calls
    return cast(E, job.experiment)


def _json(findings: JsonObject) -> bytes:
    return to_utf8(
        json.dumps({"format": _FINDINGS_FORMAT} | redact_json(findings), indent=2, ensure_ascii=False) + "\n"
    )


def _write(path: str | None, what: str, content: bytes) -> None:
    if path is None:
        return
    try:
        write_atomically(Path(path).expanduser(), content)
    except OSError as error:
        raise UsageError(f"Could not write {path}: {error.strerror or error}. Running this again is free.") from None
    say(f"{what}: {path}")


def _conclude(problems: Iterable[Result]) -> int:
    kinds = {problem.outcome for problem in problems}
    if kinds & {"interrupted", "spent", "outage"}:
        say(_RESUME)
    if "interrupted" in kinds:
        return _INTERRUPTED_STATUS
    return OUTAGE_STATUS if kinds == {"outage"} else int(bool(kinds))
