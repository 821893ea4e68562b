"""A repeated `--llm-model`: every llm test runs once on each model."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from typing import Any
from urllib.parse import quote

import pytest

from trialrun._plugin.marker import llm_marks, params_of, uses_our_fixtures

# A parameter that no test function takes.
MODEL_FLAG = "--llm-model"


class ComparedModels:
    def __init__(self, specs: Sequence[str]) -> None:
        self._specs = specs

    # Last, so that the model ends the test's id.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> Generator[None, None, None]:
        yield
        if llm_marks(metafunc.definition) or uses_our_fixtures(metafunc.definition):
            metafunc.fixturenames.append(MODEL_FLAG)
            metafunc.parametrize(MODEL_FLAG, self._specs, ids=[_id(spec) for spec in self._specs])


def compared_model(node: object) -> str | None:
    spec: str | None = params_of(node).get(MODEL_FLAG)
    return spec


def flagged_model(item: pytest.Item) -> str | None:
    """A test that cannot be parametrized, such as unittest's, gets the first."""
    return compared_model(item) or next(iter(item.config.option.llm_model), None)


def name_without_model(node: Any) -> str:
    """One cassette serves a test on all models, so a comparison reuses the recordings of runs on one model."""
    name: str = node.name
    if (spec := compared_model(node)) is None:
        return name
    suffix = f"{_id(spec)}]"
    return name.removesuffix(f"[{suffix}") if name.endswith(f"[{suffix}") else name[: -len(suffix) - 1] + "]"


def _id(spec: str) -> str:
    """With nothing in it that pytest would escape."""
    return quote(spec, safe=":/@+=")
