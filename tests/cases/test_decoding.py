import random

import pytest

from trialrun import TrialrunWarning, load_system_prompts
from trialrun._cases.decoding import decode
from trialrun._cases.source import Source

pytestmark = pytest.mark.filterwarnings("error::trialrun.TrialrunWarning")

SOURCE = Source("prompt.md")
UNLIKE_PROSE = [
    "é",
    "Ã©",
    "你好",
    "一下",
    "😀",
    "░▒▓",
    "$%#@",
    "\x1b[0m",
    "\u200b",
    "aBcD",
    "charset=cp1252",
    " ",
    "\n",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_unicode_is_read_as_written_however_little_it_looks_like_prose(encoding):
    pick = random.Random(0)
    for _ in range(200):
        text = "".join(pick.choices(UNLIKE_PROSE, k=pick.choice([0, 1, 2, 5, 50])))
        assert decode(text.encode(encoding), SOURCE) == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("text", ["id\na\n", "q\nПривет\n", "问题\n你好\n", "a 😀\n"])  # noqa: RUF001
def test_the_byte_order_is_found_without_a_mark(encoding, text):
    assert decode(text.encode(encoding), SOURCE) == text


@pytest.mark.parametrize("form", ["{}", "{}s", "ni{}o", "caf{}\n", "{} x\n"])
def test_one_windows_1252_character_is_enough(form):
    for character in bytes(range(128, 256)).decode("cp1252", "ignore"):
        with pytest.warns(TrialrunWarning, match="read as Windows-1252"):
            assert decode(form.format(character).encode("cp1252"), SOURCE) == form.format(character)


def test_a_late_accent_decides_for_a_large_file():
    text = "plain words\n" * 100_000 + "café\n"
    assert decode(text.encode(), SOURCE) == text
    with pytest.warns(TrialrunWarning, match="'café'"):
        assert decode(text.encode("cp1252"), SOURCE) == text


def test_windows_1252_gets_one_warning_with_a_sample_at_the_callers_line(load):
    with pytest.warns(TrialrunWarning) as caught:
        load("id,prompt\na,Où est le café?\nb,Größe café\n".encode("cp1252"))
    (warning,) = caught
    assert str(warning.message) == (
        "cases.csv: the file is not UTF-8, so it was read as Windows-1252, which gives 'Où', 'café', 'Größe'. "
        "If that looks wrong, it is in another encoding and your tests get garbled text. "
        'Save the file as UTF-8 ("CSV UTF-8" in Excel).'
    )
    assert warning.filename.endswith("conftest.py")


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("Привет", "cp1251"), ("こんにちは", "shift_jis"), ("café", "mac_roman"), ("była", "cp1250")],
)
def test_another_code_page_shows_in_the_sample(load, word, encoding):
    with pytest.warns(TrialrunWarning, match=f"which gives '{word.encode(encoding).decode('cp1252')}'"):
        load(f"id,prompt\na,{word}\n".encode(encoding))


def test_a_file_that_is_utf8_only_in_places_shows_in_the_sample(load):
    with pytest.warns(TrialrunWarning, match="which gives 'cafÃ©', 'café'"):
        load("id,prompt\na,café\n".encode() + "b,café\n".encode("cp1252"))


def test_a_system_prompt_gets_the_warning_too(tmp_path):
    (tmp_path / "terse.md").write_bytes("Sell crêpes.".encode("cp1252"))
    with pytest.warns(TrialrunWarning, match=r"terse\.md: .* 'crêpes'"):
        assert load_system_prompts(tmp_path) == {"terse": "Sell crêpes."}


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("id\n注文。\n".encode("shift_jis"), 2, "encoding is unknown"),
        (b"id\ncaf\xe9\n" + "こんにちは\n".encode(), 2, "encoding is unknown"),
        (b"id\nab\0\nc", 2, "NUL"),
        ("id\na\n".encode("utf-16")[:-1], 1, "NUL"),
    ],
)
def test_bytes_that_fit_no_encoding_are_refused(refusal, content, line, cause):
    message = refusal(content)
    assert message.startswith(f"cases.csv, line {line}: ")
    assert cause in message
