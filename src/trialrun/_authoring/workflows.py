"""The GitHub workflows that `trialrun init` writes."""

from __future__ import annotations

import sys
from pathlib import Path

from trialrun._authoring.filling import filled
from trialrun._authoring.installing import INSTALL_TRIALRUN, Installation
from trialrun._authoring.secrets import Secrets

RECORDS_BRANCH = "trialrun-records"


def workflows(secrets: Secrets, installing: Installation, *, needs_submodules: bool) -> dict[Path, str]:
    """No text of the user's goes into them: the models are read from the settings when they run."""

    def install(*commands: str, node: str | None = None) -> str:
        return filled(
            "install.yml",
            submodules=_indented(["submodules: true"] if needs_submodules else []),
            python=f"{sys.version_info.major}.{sys.version_info.minor}",
            node=f"      - uses: actions/setup-node@v6\n        with:\n{_indented([node])}" if node else "",
            commands=_indented(list(commands)),
        )

    for_tests = install(
        *installing.commands, "# Install anything else that your tests need here.", node=installing.node
    )
    keys = [f"{name}: ${{{{ secrets.{name} }}}}" for name in (*secrets.keys, *secrets.addresses)]
    note = "# Add any other key that your code reads. If a key is for a gateway, add its address too."
    # A secret that was never set is an empty string, and the gateway's key would then go to the provider.
    checks = [
        f': "${{{name}:?Set this secret to the address of your gateway or server}}"' for name in secrets.addresses
    ]
    folder = Path(".github", "workflows")
    return {
        folder / "llm-tests.yml": filled(
            "workflow.yml",
            purpose="Replays the committed recordings, so it needs no key and costs nothing.",
            name="LLM tests",
            triggers="  pull_request:",
            concurrency="",
            install=for_tests,
            keys="",
            checks="",
            pytest="python -m pytest --llm-mode replay",
            history="",
        ),
        folder / "llm-drift.yml": filled(
            "workflow.yml",
            purpose="Calls the real models each night, for $2 at most, to notice when they change.",
            name="LLM drift",
            triggers='  schedule:\n    - cron: "23 3 * * *"\n  workflow_dispatch:',
            concurrency="# One run at a time adds to the records.\nconcurrency: llm-drift-${{ github.ref }}\n\n",
            install=for_tests,
            keys=f"        {note}\n" + (f"        env:\n{_indented(keys)}" if keys else ""),
            checks=_indented(checks),
            pytest=(
                "# The budget refuses a model whose price is not known. Give that in llm_prices.\n"
                "          # Interrupted before the job's time is up, pytest still writes its record.\n"
                "          timeout --foreground --signal=INT --kill-after=2m 24m \\\n"
                "            python -m pytest -m llm --llm-mode live --llm-budget 2 --llm-json llm-run.json"
            ),
            history=filled("history.yml", install=install(INSTALL_TRIALRUN), branch=RECORDS_BRANCH),
        ),
    }


def _indented(lines: list[str]) -> str:
    """As deep as a step's script."""
    return "".join(f"          {line}\n" for line in lines)
