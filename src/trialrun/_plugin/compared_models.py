"""A repeated `--llm-model`: every llm test runs once on each model."""

from __future__ import annotations

from collections.abc import Generator
from urllib.parse import quote

import pytest
from _pytest.nodes import Node

from trialrun._plugin.marker import is_llm_test, params_of, uses_our_fixtures

# A parameter that no test function takes.
MODEL_FLAG = "--llm-model"


class ComparedModels:
    def __init__(self, specs: list[str]) -> None:
        self._specs = specs

    # Last, so that the model ends the test's id.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> Generator[None, None, None]:
        yield
        if is_llm_test(metafunc.definition) or uses_our_fixtures(metafunc.definition):
            metafunc.fixturenames.append(MODEL_FLAG)
            metafunc.parametrize(MODEL_FLAG, self._specs, ids=[_id(spec) for spec in self._specs])


def compared_model(node: object) -> str | None:
    spec: str | None = params_of(node).get(MODEL_FLAG)
    return spec


def flagged_model(item: pytest.Item) -> str | None:
    """A test that cannot be parametrized, such as unittest's, gets the first."""
    return compared_model(item) or next(iter(item.config.option.llm_model), None)


def name_without_model(node: Node) -> str:
    """One cassette serves a test on all models, so a comparison reuses the recordings of runs on one model."""
    if (spec := compared_model(node)) is None:
        return node.name
    suffix = f"{_id(spec)}]"
    return (
        node.name.removesuffix(f"[{suffix}")
        if node.name.endswith(f"[{suffix}")
        else node.name[: -len(suffix) - 1] + "]"
    )


def _id(spec: str) -> str:
    """With nothing in it that pytest would escape."""
    return quote(spec, safe=":/@+=")
