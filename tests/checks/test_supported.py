import asyncio
import importlib.util
import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trialrun import JudgeError, TrialrunWarning, UsageError, asupported, judge, mock_llm, supported
from trialrun._checks.citations import Citations
from trialrun._checks.claims import split_claims
from trialrun._models.nli.classifier import cover

NLI = "nli:facebook/bart-large-mnli"


def split_sentences(text):
    return [claim.sentence for claim in split_claims(text, Citations("", 1))]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Ng paid $3.50, e.g. by card.", "It took approx. 2.5 days."],
        ["J. R. Smith lives in the U.S. Virgin Islands.", "Ann lives in the U.S.", "She is away."],
        ["See Fig. 2 and order no. 7310.", "The answer is no.", "Sorry!"],
        ["It ships free [1].", "It is blue.[2][3]", "It is new. [4, 5]", "Really?"],
        ["Lee et al. (2020) agree (see p. 4).", "Visit shop.example.com/a.b at 5 p.m. today."],
        ['She said "Stop."', "**It was late.**", "Wait... is it 30?", "It costs 30.", "40 are left."],
        ["配送は三日です。", "返品は無料です。"],
    ],
)
def test_sentences_survive_abbreviations_decimals_and_citations(sentences):
    assert split_sentences(" ".join(sentences)) == sentences


def test_lists_headings_and_wrapped_lines():
    text = "# Returns\nDo this:\n1. Pack it\n2) Post it. Keep the\n   receipt\n- Wait\n\n---\n\nThat is\nall"
    assert split_sentences(text) == [
        "Returns",
        "Do this:",
        "Pack it",
        "Post it.",
        "Keep the receipt",
        "Wait",
        "That is all",
    ]


@given(st.lists(st.sampled_from(["Word", "word", "Dr.", "300", "3.5", "[1]", ".", "!", " ", "\n", "\n\n", '"', "- "])))
def test_splitting_loses_no_word(pieces):
    text = "".join(pieces)
    assert re.findall(r"\w", "".join(split_sentences(text))) == re.findall(r"\w", text)


def test_the_score_is_the_share_of_sentences_that_are_backed():
    def verdict(call):
        claim = call.messages[-1].text.rpartition("<text>")[2]
        assert "source one\n\nsource two" in call.messages[-1].text
        assert "[1]" not in claim
        return {"reason": "not stated", "verdict": "FAIL"} if "free" in claim else "PASS"

    with mock_llm(verdict, judges=True):
        result = asyncio.run(
            asupported("It is blue [1]. It is free. It is new. It is old.", iter(["source one", "source two"]))
        )
    assert (result.score, bool(result)) == (0.75, False)
    assert [sentence.text for sentence in result.sentences if not sentence] == ["It is free."]
    assert "It is free. (not stated)" in str(result)


def test_a_repeated_sentence_is_paid_for_once():
    with mock_llm("PASS", judges=True):
        assert supported("It is blue. It is blue.", "source").score == 1


def test_an_empty_text_is_not_supported():
    with pytest.warns(TrialrunWarning, match="no sentence"):
        assert (supported(" ", "source").score, bool(supported("", "source"))) == (0, False)


@pytest.mark.parametrize(("text", "sources"), [("It is.", []), ("It is.", " "), ("It is.", None), (None, "source")])
def test_a_check_that_measures_nothing_is_refused(text, sources):
    with pytest.raises(UsageError):
        supported(text, sources)


def test_one_unreadable_verdict_is_an_error_and_not_a_lower_score():
    with mock_llm("PASS", "Hmm", "Hmm", judges=True), pytest.raises(JudgeError):
        supported("It is blue. It is free.", "source")


def test_the_nli_model_can_be_mocked_and_is_no_general_judge():
    with mock_llm("PASS", 0.49, judges=True):
        assert supported("It is blue. It is free.", "source", model=NLI).score == 0.5
    with pytest.raises(UsageError, match=r"Use it in supported\(\)"):
        judge("x", "Is it kind?", model=NLI)


@pytest.mark.parametrize("length", [1, 96, 97, 256, 257, 416, 417, 5000])
def test_windows_cover_the_whole_source_with_overlap(length):
    words = [f"w{number:04}" for number in range(length)]
    windows = [window.split() for window in cover(" ".join(words), [(6 * n, 6 * n + 5) for n in range(length)])]
    assert list(dict.fromkeys(itertools.chain(*windows))) == words
    assert all(len(window) <= 256 for window in windows)
    assert all(len(set(first) & set(second)) == 96 for first, second in itertools.pairwise(windows))


LONG_SOURCE = """
    FILLER = [f"Shelf {n} of the warehouse holds boxes of size {n * 3}." for n in range(100)]
    @pytest.mark.llm
    def test_it():
        result = supported("Returns are free. Returns cost money.", [*FILLER, "All returns are free of charge."])
        assert [sentence.supported for sentence in result.sentences] == [True, False]
"""


def test_without_the_extra_a_new_call_says_what_to_install(project):
    project.ini(llm_judge=NLI)
    project.tests(LONG_SOURCE)
    project.write("conftest.py", "import sys\nsys.modules['torch'] = None")
    result = project.run(fresh_process=True)
    result.assert_outcomes(errors=1)
    assert "[nli] extra" in result.text


def test_the_real_nli_model_finds_a_fact_past_its_length_limit_and_replays_without_the_extra(project):
    if not importlib.util.find_spec("transformers"):
        pytest.skip("the [nli] extra is not installed")
    project.ini(llm_judge=NLI)
    project.tests(LONG_SOURCE)
    project.run(fresh_process=True).assert_outcomes(passed=1)
    assert min(entry["usage"]["input_tokens"] for entry in project.entries) > 1024
    project.write("conftest.py", "import sys\nsys.modules['torch'] = None")
    project.replay(fresh_process=True).assert_outcomes(passed=1)
    assert project.record["totals"]["cost_usd"] == 0


@pytest.mark.parametrize(("text", "says_why"), [("We do not sell:\n- pans", True), ("We sell 2 pans.", False)])
def test_a_miss_says_that_a_claim_is_asked_about_with_its_lead_in(project, provider, text, says_why):
    test = "from trialrun import supported\ndef test_it(llm): assert supported({!r}, 'Pots only.', model='openai:m')"
    provider.default = '{"reason": "It follows.", "verdict": "PASS"}'
    project.tests(test.format("We do not sell:"))
    project.run().assert_outcomes(passed=1)
    project.tests(test.format(text))
    result = project.replay()
    assert "CassetteMiss" in result.text
    assert ("with its numbers, lead-in and table header" in result.text) == says_why
