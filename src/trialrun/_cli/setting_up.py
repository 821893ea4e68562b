"""The work of `trialrun init`."""

from __future__ import annotations

import shlex
from pathlib import Path

from trialrun._authoring.drafts import Case, case_file, keeping_unread_reply
from trialrun._authoring.files import read_prompt, slug, write_new
from trialrun._authoring.filling import filled
from trialrun._authoring.installing import installation
from trialrun._authoring.project import tests_folder
from trialrun._authoring.prompt_cases import KINDS, draft_cases, source_of_test
from trialrun._authoring.secrets import Secrets, secrets_for
from trialrun._authoring.setup import add_settings, collects, unpriced
from trialrun._authoring.source import find_source, is_submodule, vendored_copy
from trialrun._authoring.workflows import RECORDS_BRANCH, workflows
from trialrun._cli.session import required_model, say
from trialrun._core.errors import ParseError, UsageError
from trialrun._core.jsonish import present
from trialrun._core.text import plural
from trialrun._models.model import Model, configured_judge, configured_spec
from trialrun._runtime.context import current_config
from trialrun._runtime.credentials import real_value
from trialrun._runtime.provider_keys import PROVIDER_KEYS

_EXAMPLE_MODEL = "openai:gpt-5.4-mini"
# The best embedded judge in docs/reference/judge-accuracy.md, and what it downloads and is converted to.
_LOCAL_JUDGE, _DOWNLOAD_GB, _CONVERTED_GB = "local:HuggingFaceTB/SmolLM3-3B:Q4_0", 6.2, 1.9
_CLOUD_SIGN_INS = ("AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID", "AWS_PROFILE", "GOOGLE_CLOUD_PROJECT")


def run_init(prompt_file: Path | None, spec: str | None, judge: str | None, count: int) -> None:
    if odd := [each for each in (spec, judge) if each and not each.isprintable()]:
        raise UsageError(f"The model {odd[0]!r} has a line break or a control character in it. Remove that.")
    model, judge = spec or configured_spec() or _EXAMPLE_MODEL, judge or configured_judge()
    Model(model)
    in_use = [current_config().model or model, *filter(None, [current_config().judge or judge])]
    secrets, installing, copy = secrets_for(in_use), installation(), vendored_copy()
    # Everything that can be wrong with the input shows before anything is written.
    suite = None if prompt_file is None else _Suite(prompt_file, spec)
    say(add_settings(present(llm_model=model, llm_judge=judge, llm_jobs="8", llm_strict=True), copy))
    _write(tests_folder() / "test_first_llm.py", filled("test_first.py"))
    needs_submodules = copy is not None and is_submodule(copy)
    for path, text in workflows(secrets, installing, needs_submodules=needs_submodules).items():
        _write(path, text)
    if suite is not None:
        suite.write(count)
        say(f"\nRead {suite.case_path}, as a model wrote it. Then run pytest, which calls the models and records.")
        if judge is None:
            say("Set llm_judge to a strong model first, or the model will grade its own replies.")
    else:
        default = current_config().model or model
        say(f"\nRun pytest: the first test needs no key. The llm fixture will call {default}.")
        say("Your application's own code keeps the model that it names.")
    say("Commit the .trialrun folders that pytest makes, so that CI replays for free.")
    if copy is not None:
        _explain_copy(copy)
    is_local = any(each.startswith(("local:", "local/")) for each in in_use)
    _explain_source(copy, "local" if is_local else None)
    _explain_workflows(secrets, in_use, installing.files)
    if not Path(".git").exists() and any((folder / ".git").exists() for folder in Path.cwd().parents):
        say("GitHub reads workflows only at the top of a repository. Move them there, and set their working-directory.")
    if is_local:
        say(
            "A local: model needs trialrun's [local] extra wherever it runs live: here, and in the nightly workflow. "
            "A replay does not."
        )
    if judge is None and not _has_a_key():
        say(
            "\nNo API key is set. For a free judge that runs on this machine, install trialrun's [local] extra and run"
            f"\n  trialrun init --judge {_LOCAL_JUDGE}\n"
            f"Its first verdict downloads {_DOWNLOAD_GB} GB and converts that to a file of {_CONVERTED_GB} GB. "
            "It is a small model, and is sometimes wrong: docs/reference/judge-accuracy.md says how often."
        )


def _explain_copy(copy: str) -> None:
    if collects(copy):
        say(f"{copy} has trialrun's own tests. Add --ignore={shlex.quote(copy)} to addopts, or pytest will run them.")
    if Path(copy, ".git").exists() and not is_submodule(copy):
        say(f"git will not commit the files in {copy}, as it is a clone. Delete {copy}/.git, or make it a submodule.")


def _explain_source(copy: str | None, extra: str | None) -> None:
    source = find_source(copy)
    say("\nBoth workflows fail until the repository variable TRIALRUN_SOURCE says where to install trialrun from.")
    if source.command is None:
        say("Set it in the repository's settings on GitHub, or with:")
    else:
        say("A runner cannot reach your copy. Commit a wheel of it, and set the variable on GitHub or with gh:")
        say(f"  {source.command}")
    say(f"  gh variable set TRIALRUN_SOURCE --body {shlex.quote(source.requirement(extra))}")


def _explain_workflows(secrets: Secrets, specs: list[str], files: list[str]) -> None:
    if files:
        say(f"They install your dependencies from {', '.join(files)}.")
    else:
        say("No list of dependencies was found. Put yours in requirements.txt, or add them to the Install steps.")
    if names := [*secrets.keys, *secrets.addresses]:
        say(f"The nightly run also needs the secret{'s' * (len(names) > 1)} {', '.join(names)}.")
    say(
        f"Nightly records, which hold prompts and replies, are kept on the branch {RECORDS_BRANCH} if the repository "
        "is private."
    )
    for model in unpriced(specs):
        say(
            f"The price of {model} is unknown, so the nightly budget would refuse to call it. Add the line "
            f"`{model} INPUT OUTPUT`, in USD per million tokens, to llm_prices."
        )


def _has_a_key() -> bool:
    return any(provider.is_signed_in() for provider in PROVIDER_KEYS) or any(map(real_value, _CLOUD_SIGN_INS))


class _Suite:
    def __init__(self, prompt_file: Path, spec: str | None) -> None:
        self._prompt = read_prompt(prompt_file)
        name = slug(prompt_file.stem, "prompt")
        self.case_path = tests_folder() / f"{name}_cases.yaml"
        self._test_path = tests_folder() / f"test_{name}_cases.py"
        self._test = source_of_test(prompt_file, self.case_path, name)
        if self._test_path.exists() and self._test_path.read_text("utf-8", "replace") != self._test:
            raise UsageError(
                f"{self._test_path} exists, and has been edited or tests another prompt. Rename it and its case file "
                "to draft anew."
            )
        self._model = None if self.case_path.exists() else required_model(spec, "to draft the cases")

    def write(self, count: int) -> None:
        if self._model is None:
            say(f"Kept {self.case_path}, so no model was called. Delete it to draft anew.")
            _write(self._test_path, self._test)
            return
        cases: list[Case] = []
        try:
            for kind in KINDS:
                say(f"Drafting {kind} cases with {self._model.spec}", err=True)
                with keeping_unread_reply(self.case_path):
                    drafted = draft_cases(self._model, self._prompt, kind, count, cases)
                cases += drafted
                say(f"Drafted {plural(len(drafted), f'{kind} case')}")
        finally:
            if cases:
                _write(self.case_path, case_file(cases, self._model.spec))
                _write(self._test_path, self._test)
        if missing := [kind for kind in KINDS if not any(case["id"].startswith(kind) for case in cases)]:
            raise ParseError(
                f"The model drafted no {' or '.join(missing)} case. Write some, or use a stronger --model."
            )


def _write(path: Path, text: str) -> None:
    say(f"Wrote {path}" if write_new(path, text) else f"Kept {path}, which was there already")
