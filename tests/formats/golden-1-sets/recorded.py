"""Frozen with the files beside it, which were recorded from the tests' fake provider. Change neither."""

import pytest

from trialrun import Model, classified, judge, step

APP = Model("openai:gpt-5")


@pytest.mark.llm(runs="auto", min_score=0.5)
@pytest.mark.parametrize("label", ["spam", "Spam", "ham"])
def test_a_set(label):
    with step(agent="sorter"):
        assert classified(APP.complete(f"Say {label}"), label, name="folder")


@pytest.mark.llm
def test_a_verdict():
    assert judge(APP.complete("Say hello"), "Is it a greeting?")
