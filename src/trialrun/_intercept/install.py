"""Putting the front doors in place. They stay in place, and let everything pass while no block is open."""

from __future__ import annotations

from typing import Any

from trialrun._intercept.import_hook import when_imported


def install_key_guard() -> None:
    """Only the front doors that keep a placeholder key from leaving the machine."""
    for library in ("httpx", "httpx2"):
        when_imported(library, _patch_httpx)


def install() -> None:
    from trialrun._intercept import unsupported

    install_key_guard()
    when_imported("google.genai._api_client", _prefer_httpx)
    when_imported("urllib3.connectionpool", unsupported.watch_urllib3)
    when_imported("urllib.request", unsupported.watch_urllib)
    when_imported("aiohttp.client", unsupported.watch_aiohttp)


def _patch_httpx(module: Any) -> None:
    from trialrun._intercept.httpx import patch

    patch(module)


def _prefer_httpx(module: Any) -> None:
    """Async google-genai picks aiohttp whenever that is installed, and trialrun cannot intercept it there."""
    module.has_aiohttp = False
