"""Every example in the manual runs, and every link leads somewhere."""

import re
import runpy

import pytest
from support.manual import BLOCK, PAGES, ROOT, Reader, blocks_of, shows

# docs/make_reference.py writes it from the code, and tests/package/test_reference.py compares the two.
WRITTEN_PAGES = [page for page in PAGES if page != "docs/reference/api.md"]


@pytest.mark.parametrize("page", [page for page in PAGES if any(block.is_followed for block in blocks_of(page))])
def test_the_examples_run(project, monkeypatch, page):
    Reader(page, project, monkeypatch).follow()


@pytest.mark.parametrize("page", WRITTEN_PAGES)
def test_no_block_goes_unchecked(page):
    for block in blocks_of(page):
        if not block.is_followed:
            assert block.directive == "tested in", f"Nothing checks this block:\n{block.text}"
            path, _, name = block.argument.partition("::")
            assert f"def {name}(" in (ROOT / path).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("shown", "same"),
    [
        ("== 2 passed in 0.31s ==", False),
        ("...\n===== 2 passed in 0.31s =====\n", True),
        ("...\n===== 3 passed in 0.31s =====\n", False),
        ("Spent $0.01\n...\n", True),
        ("Spent $0.01.\n...\n", False),
        ("Spent $0.0?\n...\n", False),
        ("Spent $0.02\n...\n", False),
    ],
)
def test_shown_output_may_differ_only_in_times_and_marked_gaps(shown, same):
    assert shows(shown, "Spent $0.01\n\n========= 2 passed in 1.20s =========\n") is same


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", PAGES[page])):
        path = (ROOT / page).parent / target if target else ROOT / page
        titles = re.findall("^#+ (.*)", BLOCK.sub("", path.read_text(encoding="utf-8", errors="replace")), re.M)
        headings = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
        assert anchor in ["", *headings], f"{target}#{anchor}"


def test_ci_runs_the_readmes_two_commands():
    commands = [line.partition("#")[0].strip() for line in blocks_of("README.md")[0].text.splitlines()]
    assert len(commands) == 2
    assert set(commands) <= set((ROOT / ".ci/run").read_text(encoding="utf-8").splitlines())


def test_the_readme_lists_every_page():
    assert [page for page in PAGES if page != "README.md" and f"]({page})" not in PAGES["README.md"]] == []


def test_the_error_rates_are_the_computed_ones():
    tables = runpy.run_path(str(ROOT / "benchmarks" / "plan_rates.py"))
    for name in ("red_chances", "sequential_plans"):
        assert "\n".join(tables[name]()) in PAGES["docs/reference/flaky-tests.md"]
