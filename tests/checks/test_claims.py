"""What `supported` shows its judge. Each claim is part of a recorded request, so a change here costs users money."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trialrun import TrialrunWarning, UsageError, mock_llm, supported
from trialrun._checks.citations import Citations
from trialrun._checks.claims import split_claims
from trialrun._runtime.context import configured


def claims(text, sources=("The policy.", "The catalogue.")):
    shown = []
    with mock_llm(lambda call: shown.append(call.messages[-1].text) or "PASS", judges=True):
        supported(text, sources)
    return [each.partition("<text>\n")[2].removesuffix("\n</text>") for each in shown]


@pytest.mark.parametrize(
    "text",
    [
        "The valid range is [1, 50].",
        "The valid range is [1, 2].",
        "It returns [1].",
        "Use rows[7] for the header.",
        "The header is rows[1].",
        "Read `a + b [1]`.",
        "Sizes in stock: [38-44]",
        "It suits children [3-5].",
        "Pick a size.[38-44]",
        "Wait [2] days.",
        "Press [1] for billing.",
        "It was ruled on [2019].",
        "[1, 2] is valid.",
        "90. That is how many days you have.",
        "> 50 kg costs extra.",
        "3. März ist der Liefertag.",
        "Die Lieferung kommt am 3. März an.",
        "Sie kommt Montag, 3. April 2026.",
        "Wir sind im 2. Stock.",
        "Sie kommt am 3. 4. 2026 an.",
        "Item | Price\n--- | ---\nPan | Free. Always\nKnife | 5",
    ],
)
def test_a_sentence_is_shown_with_every_number(text):
    assert claims(text) == [text.replace("\n", " ")]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("It is blue [1] and free [2].", ["It is blue and free."]),
        ("It is blue.[1][2] It is new.[1, 2]", ["It is blue.", "It is new."]),
        ("We accept returns [1]. They last 30 days[2].", ["We accept returns.", "They last 30 days."]),
        ("The policy [1] says so [^9].", ["The policy says so."]),
        ("[1] It is free.", ["It is free."]),
        ("1. Pack it.\n2. Post it.", ["Pack it.", "Post it."]),
        ("1. Pack it.\n1. Post it.", ["Pack it.", "Post it."]),
        ("Thanks for asking.\n- It is free.", ["Thanks for asking.", "It is free."]),
        ("Here are the details:\n- It is free.", ["Here are the details:", "It is free."]),
        ("Here is the note:\n\nIt is free. It is new.", ["Here is the note:", "It is free.", "It is new."]),
        ("# Returns\nIt is free.", ["Returns", "It is free."]),
        ("I am 30. Bob is 40. April is near.", ["I am 30.", "Bob is 40.", "April is near."]),
        ("```\nx = 1\n# Add\nx += 1\n```", ["``` x = 1", "Add", "x += 1 ```"]),
    ],
)
def test_a_sentence_that_stands_alone_is_shown_alone(text, shown):
    assert claims(text) == shown


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("Hello. Not returnable:\n- Knives\n- Cards [1]", "Not returnable:\n- Cards"),
        ("These cannot go back.\n\n* Cards.", "These cannot go back.\n* Cards."),
        ("What cannot go back?\n- Cards.", "What cannot go back?\n- Cards."),
        ("The ranking:\n1. Ann\n2. Bo", "The ranking:\n2. Bo"),
        ("Never:\n- Open it. Wash it.", "Never:\n- Open it. Wash it."),
        ("# Pans\n## Allowed\n- Soap\n## Not allowed\n- Steel", "# Pans\n## Not allowed\n- Steel"),
        ("## Not covered\n\nWater damage.\n\nTheft.", "## Not covered\nTheft."),
        ("Not covered:\n\nDamage that water did.", "Not covered:\nDamage that water did."),
        ("Fees:\n- Pans\n  - Large: $5\n- Pots\n  - Large: $6", "Fees:\n- Pots\n  - Large: $6"),
        ("1. Pans\n- $5\n2. Pots\n- $6", "2. Pots\n- $6"),
        ("- Banned:\n- Knives\n- Cards", "- Banned:\n- Cards"),
        ("Banned:\n\n**Kitchen**\n- Knives\n\n**Other**\n- Cards", "Banned:\n**Other**\n- Cards"),
        ("Banned:\n- Knives\n\nAllowed:\n- Pans", "Allowed:\n- Pans"),
        ("Banned:\n- Knives\n\nAll else is fine to send.", "All else is fine to send."),
        ("Banned:\nKnives.\nGift cards.", "Banned:\nGift cards."),
        ("Banned: 1. Knives. 2. Gift cards.", "Banned:\n2. Gift cards."),
        ("3. März\n4. März", "4. März"),
        (
            "Fees:\n\n| Item | Fee |\n|---|---|\n| Pan | 5 |\n| Pot | No. Free |",
            "Fees:\n| Item | Fee |\n| Pot | No. Free |",
        ),
        ("| A | B |\n|-|-|\n| 1 | 2 |\n\n| C | D |\n|-|-|\n| 3 | 4 |", "| C | D |\n| 3 | 4 |"),
    ],
)
def test_an_item_is_shown_with_what_leads_to_it(text, last):
    assert claims(text)[-1] == last


def test_one_item_under_two_lead_ins_gets_two_verdicts():
    with mock_llm(lambda call: "FAIL" if "Banned:\n- Pans" in call.messages[-1].text else "PASS", judges=True):
        result = supported("Allowed:\n- Pans\n\nBanned:\n- Pans", "Pans are allowed.")
    assert [bool(each) for each in result.sentences if each.text == "Pans"] == [True, False]


def test_a_citation_of_no_source_is_not_left_out_in_silence():
    assert claims("It is free [12].", "[11] Pans.\n[12] It is free.") == ["It is free."]
    with pytest.warns(TrialrunWarning, match=r"took \[7\] for a citation"):
        assert claims("It is free [7].") == ["It is free."]
    with configured(strict=True), pytest.raises(UsageError, match="no source has that number"):
        claims("It is free [7].")


PIECES = ["Word", "is", "März", "[38-44]", "300", ".", ":", " ", "  ", "\n", "\n\n", "- ", "# ", "|", "**", "```", "> "]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_no_layout_keeps_a_word_or_number_from_the_judge(text):
    split = split_claims(text, Citations("", 1))
    assert re.findall(r"\w", "".join(claim.sentence for claim in split)) == re.findall(r"\w", text)
    assert all(claim.text.endswith(claim.sentence) for claim in split)
