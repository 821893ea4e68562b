"""Where a runner can get trialrun, which is in no package index: the value of the variable TRIALRUN_SOURCE."""

from __future__ import annotations

import json
import re
import shlex
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from trialrun._core.jsonish import as_object


class Source(NamedTuple):
    """`command` puts a wheel at `location`, where nothing is there yet."""

    location: str
    command: str | None = None

    def requirement(self, extra: str | None) -> str:
        if extra is None:
            return self.location
        return f"trialrun[{extra}] @ {self.location}" if "://" in self.location else f"{self.location}[{extra}]"


def vendored_copy() -> str | None:
    """The folder of trialrun's own repository, if the working directory holds one."""
    found = (path for depth in (1, 2, 3) for path in sorted(Path().glob("[!.]*/" * depth + "src/trialrun/_plugin")))
    # pip clones an editable git URL into the virtual environment, which is not committed.
    return next((path.parents[2].as_posix() for path in found if not Path(path.parts[0], "pyvenv.cfg").exists()), None)


def is_submodule(folder: str) -> bool:
    listing = Path(".gitmodules")
    text = listing.read_text(encoding="utf-8", errors="replace") if listing.is_file() else ""
    return re.search(rf"path\s*=\s*{re.escape(folder)}\s*$", text, re.MULTILINE) is not None


def find_source(copy: str | None) -> Source:
    if copy is not None:
        return Source(_as_path(copy))
    installed = metadata.distribution("trialrun")
    # Installers note in this file what they were given (PEP 610).
    origin = as_object(json.loads(installed.read_text("direct_url.json") or "{}"))
    url = re.sub(r"^(https?://)[^/]*@", r"\1", origin.get("url", ""))
    is_local = not url or url.startswith("file:")
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if folder := origin.get("subdirectory"):
        url += f"#subdirectory={folder}"
    if not is_local:
        return Source(url)
    if url.startswith("file:"):
        path = Path(url2pathname(urlsplit(url).path)).resolve()
        if path.is_file() and path.is_relative_to(Path().resolve()):
            return Source(_as_path(path.relative_to(Path().resolve()).as_posix()))
        url = str(path)
    pip = "uvx pip" if (installed.read_text("INSTALLER") or "").strip() == "uv" else "python -m pip"
    command = f"{pip} wheel --no-deps -w vendor {shlex.quote(url or 'path/to/trialrun')}"
    return Source(f"vendor/trialrun-{installed.version}-py3-none-any.whl", command)


def _as_path(relative: str) -> str:
    """pip takes a word with no slash for the name of a package in its index."""
    return relative if "/" in relative else f"./{relative}"
