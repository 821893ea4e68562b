"""Putting the front doors in place. They stay in place, and let everything pass while no block is open.

A library is patched when it is imported, so that a run which never uses it never loads it.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Patch = Callable[[Any], None]


def install_key_guard() -> None:
    """Only the front doors that keep a placeholder key from leaving the machine."""
    for library in ("httpx", "httpx2"):
        when_imported(library, _patch_httpx)


def install() -> None:
    from trialrun._intercept import sockets, unsupported

    install_key_guard()
    when_imported("google.genai._api_client", _prefer_httpx)
    when_imported("urllib3.connectionpool", unsupported.watch_urllib3)
    when_imported("urllib.request", unsupported.watch_urllib)
    when_imported("aiohttp.client", unsupported.watch_aiohttp)
    when_imported("socket", sockets.watch_socket)
    when_imported("ssl", sockets.watch_ssl)
    when_imported("asyncio.base_events", _patch_asyncio)
    when_imported("asyncio.selector_events", sockets.watch_asyncio_writes)


def _patch_httpx(module: Any) -> None:
    from trialrun._intercept.httpx import patch

    patch(module, install)


def _patch_asyncio(module: Any) -> None:
    from trialrun._intercept.sockets import watch_asyncio
    from trialrun._runtime.context import follow_into_tasks

    watch_asyncio(module)
    follow_into_tasks(module)


def _prefer_httpx(module: Any) -> None:
    """Async google-genai picks aiohttp whenever that is installed, and trialrun cannot intercept it there."""
    module.has_aiohttp = False


class _PatchingLoader:
    def __init__(self, loader: Any, patch: Patch) -> None:
        self._loader = loader
        self._patch = patch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._loader
        if module.__spec__ is not None:
            module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._patch(module)


class _Finder:
    def __init__(self) -> None:
        self.patches: dict[str, Patch] = {}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self.patches:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if spec.loader is not None:
                    spec.loader = _PatchingLoader(spec.loader, self.patches[name])  # type: ignore[assignment]
                return spec
        return None


_finder = _Finder()


def when_imported(name: str, patch: Patch) -> None:
    """Call `patch` on the module now if it is loaded, and whenever it is imported from here on."""
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    if name not in _finder.patches:
        _finder.patches[name] = patch
        if (module := sys.modules.get(name)) is not None:
            patch(module)
