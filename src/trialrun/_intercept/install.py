"""Putting the tap in place. It stays in place, and lets everything pass while nothing is listening."""

from __future__ import annotations

from typing import Any

from trialrun._intercept.import_hook import when_imported


def install_key_guard() -> None:
    """The part of the tap that keeps a stand-in key from leaving the machine."""
    for name in ("httpx", "httpx2"):
        when_imported(name, _patch_httpx)


def install() -> None:
    from trialrun._intercept import unsupported as blind_spots

    install_key_guard()
    when_imported("google.genai._api_client", _prefer_httpx)
    when_imported("urllib3.connectionpool", blind_spots.watch_urllib3)
    when_imported("urllib.request", blind_spots.watch_urllib)
    when_imported("aiohttp.client", blind_spots.watch_aiohttp)


def _patch_httpx(module: Any) -> None:
    from trialrun._intercept.httpx import patch

    patch(module)


def _prefer_httpx(module: Any) -> None:
    """Async google-genai picks aiohttp whenever that is installed, and the tap cannot intercept it there."""
    module.has_aiohttp = False
