"""Having a model draft cases, and keeping them in a file that says who wrote them."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from trialrun._authoring.files import write_under_a_free_name
from trialrun._core.errors import ParseError
from trialrun._core.redaction import redact, redact_json

Case = dict[str, str]


def case_file(cases: list[Case], spec: str | None) -> str:
    header = f"# Model-written by {json.dumps(spec)}, and checked by nobody. Correct or delete what is wrong.\n"
    entries = (yaml.safe_dump([case], allow_unicode=True, sort_keys=False, width=100) for case in redact_json(cases))
    return header + "\n".join(entries)


@contextmanager
def keeping_unread_reply(case_path: Path) -> Iterator[None]:
    """It was paid for, and a person may get cases out of it."""
    try:
        yield
    except ParseError as error:
        if not error.reply.strip():
            raise
        saved = write_under_a_free_name(case_path.with_suffix(".model-written.txt"), redact(error.reply))
        cause = str(error).partition(" The reply was:")[0]
        raise ParseError(f"{cause} The reply is saved in {saved}. A stronger --model may do better.") from None
