import os
import subprocess
import sys

import pytest

from trialrun._core import commands

WORDS = ["a.py::test[x y]", "it's", 'say "a&b" | more', "C:\\two words\\", "a&b", 'slash\\"', "", "--flag=a:b/c"]


@pytest.mark.slow
def test_the_shell_hands_each_word_over_unchanged():
    line = commands.command_line(sys.executable, "-c", "import sys; print(sys.argv[1:])", *WORDS)
    assert subprocess.run(line, shell=True, capture_output=True, text=True, check=True).stdout.strip() == str(WORDS)


@pytest.mark.skipif(os.name == "nt", reason="The test above runs the real shell")
def test_windows_gets_double_quotes(monkeypatch):
    monkeypatch.setattr(commands, "_IS_WINDOWS", True)
    assert commands.command_line(*WORDS) == (
        r'''"a.py::test[x y]" "it's" "say ""a&b"" | more" "C:\two words\\" "a&b" "slash\\""" "" --flag=a:b/c'''
    )
