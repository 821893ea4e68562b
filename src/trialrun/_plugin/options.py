"""Flags and ini keys, and the `Config` that they add up to."""

from __future__ import annotations

import argparse
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from trialrun._core.errors import UsageError
from trialrun._plugin.compat import flags_taken
from trialrun._runtime.config import MODES, Config, compile_patterns, home_folder, split_params

if TYPE_CHECKING:
    from trialrun._authoring.project import ConfigFile

_GROUP = ("trialrun", "trialrun: tests for prompts and agents")
_SKIPPED = pytest.StashKey["ConfigFile | None"]()
# The words that pytest reads as false.
_FALSE = ("false", "f", "no", "n", "off", "0")
_MODE_HELP = "auto records what is new; replay never calls; record calls and replaces; live calls and stores nothing"
_MODEL_HELP = "the default model, such as openai:gpt-5.4-mini"
_COMPARE_HELP = "It overrides markers. Repeat it to compare models."
_SWAP_HELP = (
    "send the app's own requests for model OLD to NEW. Repeat it for one OLD to compare; OLD=OLD is the control."
)
_JUDGE_HELP = "the default judge model"
_JOBS_HELP = "how many trials, and cases of one function, run at once in each process. Default: 1."
_STRICT_HELP = "make errors of doubts, of llm tests with no model call and, under replay, of calls outside llm tests"
_BUDGET_HELP = "the most that the whole run may spend on live calls, in dollars"


def add_options(parser: pytest.Parser) -> None:
    add = parser.getgroup(*_GROUP).addoption
    add("--llm-mode", choices=MODES, help=f"{_MODE_HELP}. Default: auto, or replay when CI is set.")
    add("--llm-model", action="append", default=[], metavar="SPEC", help=f"{_MODEL_HELP}. {_COMPARE_HELP}")
    add("--llm-swap", action="append", default=[], metavar="OLD=NEW", help=_SWAP_HELP)
    add("--llm-judge", metavar="SPEC", help=_JUDGE_HELP)
    add("--llm-runs", type=_runs, metavar="N|auto", help="how many trials each llm test gets. It overrides markers.")
    add("--llm-jobs", metavar="N", help=_JOBS_HELP)
    add("--llm-budget", metavar="USD", help=_BUDGET_HELP)
    add("--llm-strict", action="store_true", help=_STRICT_HELP)
    add("--llm-bless", action="store_true", help="make this run's results the baseline")
    add("--llm-prune", action="store_true", help="delete the recordings and baselines of tests that no longer exist")
    add("--llm-trace", metavar="PATH", help="write a line of JSON here for each model call, tool call and step")
    add("--llm-otel", action="store_true", help="send the run to OpenTelemetry, as set up by the OTEL_* variables")
    add("--llm-shard", type=_shard, metavar="I/N", help="run one share of the llm tests, and defer the gates")
    add("--llm-json", metavar="PATH", help="write the run record here")
    add("--llm-html", metavar="PATH", help="write the report here, as one self-contained page")
    add("--llm-markdown", metavar="PATH", help="write a pull-request comment here")
    add("--llm-csv", metavar="PATH", help="write a row for each llm test here")
    add("--llm-analyze", metavar="SPEC", help="add this model's advice on the run. It is a live call.")
    parser.addini("llm_mode", _MODE_HELP)
    parser.addini("llm_strict", _STRICT_HELP, type="bool", default=False)
    parser.addini("llm_model", _MODEL_HELP)
    parser.addini("llm_judge", _JUDGE_HELP)
    # pytest's own TOML tables keep numbers as numbers, and only from 9.2 can one key take either.
    text_or_number: Any = str | int | float if pytest.version_tuple[:2] >= (9, 2) else "string"
    parser.addini("llm_jobs", _JOBS_HELP, type=text_or_number, default="")
    parser.addini("llm_budget", _BUDGET_HELP, type=text_or_number, default="")
    parser.addini("llm_prices", "lines of `model input output [cached]`, in USD per million tokens", type="linelist")
    parser.addini("llm_ignore", "regexes for text that changes between runs, such as dates", type="linelist")
    parser.addini("llm_ignore_params", "request fields that are sent but not matched, as dotted paths", type="linelist")
    parser.addini("llm_redact", "regexes for text that must not be stored or reported", type="linelist")
    parser.addini("llm_record_urls", "regexes for other addresses to record, such as a search API", type="linelist")


def add_short_options(parser: pytest.Parser) -> None:
    """Added once every other plugin and conftest has had its turn, so that one which owns a name keeps it."""
    add = parser.getgroup(*_GROUP).addoption
    # pytest 8 notices a clash only when it parses, which is too late to give way.
    taken = flags_taken(parser)
    if "--no-cassette" not in taken:
        add("--no-cassette", action="store_const", const="live", dest="llm_mode", help="the same as --llm-mode=live")
    if "--bless" not in taken:
        add("--bless", action="store_true", dest="llm_bless", help="the same as --llm-bless")


def _runs(text: str) -> int | str:
    if text != "auto" and not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, or auto, but got {text!r}")
    return text if text == "auto" else int(text)


def _shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise argparse.ArgumentTypeError(f"must be I/N with I from 1 to N, such as 2/3, but got {text!r}")
    return int(index), int(count)


def read_budget(config: pytest.Config) -> float | None:
    flag = config.option.llm_budget
    text = str(_setting(config, "llm_budget")) or None if flag is None else flag
    with suppress(ValueError):
        if text is None or 0 <= float(text.removeprefix("$")) < float("inf"):
            return text and float(text.removeprefix("$"))
    raise pytest.UsageError(f"--llm-budget and llm_budget take dollars, such as 2.50, but got {text!r}.")


def _setting(config: pytest.Config, name: str) -> Any:
    skipped = config.stash.get(_SKIPPED, None)
    if skipped is None or name not in skipped.values:
        return config.getini(name)
    lines = skipped.lines(name)
    return lines if isinstance(config.getini(name), list) else "".join(lines)


def _skipped_settings(config: pytest.Config, flags: argparse.Namespace) -> ConfigFile | None:
    """pytest looks for its settings before it knows our flags, and takes a value that is a file for a test's path.

    A report that an earlier run left outside the project would then switch off `llm_redact`, without a word.
    """
    given, here = config.invocation_params.args, config.invocation_params.dir
    paths = {name: getattr(flags, f"llm_{name}") for name in ("json", "html", "markdown", "csv", "trace")}
    taken = [(name, path) for name, path in paths.items() if path in given and (here / path).exists()]
    if not taken or flags.file_or_dir:
        return None
    from trialrun._authoring.project import find_config

    try:
        skipped = find_config(here)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
    if skipped is not None and any(key.startswith("llm_") for key in skipped.values):
        name, path = taken[0]
        message = (
            f"pytest did not read {skipped.path}, as it took {path} for the place of the tests. Only its llm_ settings "
            f"apply. Write --llm-{name}={path}, with the equals sign."
        )
        config.issue_config_time_warning(pytest.PytestConfigWarning(message), stacklevel=2)
    return skipped


def read_config(config: pytest.Config, flags: argparse.Namespace, so_far: Config) -> Config:
    if config.inipath is None and _SKIPPED not in config.stash:
        config.stash[_SKIPPED] = _skipped_settings(config, flags)
    # Settled here, so that a test which clears the environment cannot turn replay off.
    mode = flags.llm_mode or _setting(config, "llm_mode") or so_far.mode
    if mode not in MODES:
        raise pytest.UsageError(f"llm_mode is {mode!r}, but must be one of {', '.join(MODES)}.")
    jobs = str(_setting(config, "llm_jobs")) or "1" if flags.llm_jobs is None else flags.llm_jobs
    if not (jobs.isdecimal() and int(jobs)):
        raise pytest.UsageError(f"--llm-jobs and llm_jobs take a whole number above 0, but got {jobs!r}.")
    if isinstance(flags.llm_model, str):
        raise pytest.UsageError(
            f"A conftest or plugin set config.option.llm_model to {flags.llm_model!r}. Remove that line, and name the "
            "model under test with the llm_model ini key, or the judge with llm_judge."
        )
    try:
        return so_far._replace(
            chosen_mode=mode,
            strict=flags.llm_strict or _is_strict(config),
            jobs=int(jobs),
            flagged_models=tuple(dict.fromkeys(flags.llm_model)),
            swaps=tuple(flags.llm_swap),
            model=next(iter(flags.llm_model), None) or _setting(config, "llm_model") or None,
            judge=flags.llm_judge or _setting(config, "llm_judge") or None,
            is_judge_flagged=bool(flags.llm_judge),
            prunes=flags.llm_prune,
            prices="\n".join(_setting(config, "llm_prices")),
            ignore=compile_patterns("llm_ignore", _setting(config, "llm_ignore")),
            ignore_params=split_params(_setting(config, "llm_ignore_params")),
            redact=compile_patterns("llm_redact", _setting(config, "llm_redact")),
            record_urls=compile_patterns("llm_record_urls", _setting(config, "llm_record_urls")),
            root=str(config.rootpath),
            has_settings=config.inipath is not None,
            basetemp=str(Path(basetemp).resolve()) if (basetemp := getattr(flags, "basetemp", None)) else None,
            home=home_folder(),
        )
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None


def _is_strict(config: pytest.Config) -> bool:
    try:
        return str(_setting(config, "llm_strict")).lower() not in _FALSE
    except (ValueError, TypeError) as error:
        raise pytest.UsageError(f"llm_strict takes true or false: {error}.") from None


def for_the_run(config: pytest.Config, block: AbstractContextManager[object]) -> None:
    stack = ExitStack()
    stack.enter_context(block)
    config.add_cleanup(stack.close)
