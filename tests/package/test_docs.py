"""Each page's examples form one project, which must record against the fake provider and then replay."""

import re
import runpy
import sys
from pathlib import Path

import pytest
from support.portable import AWS_KEYS, NO_AWS_FILES

from trialrun import ToolCall, registry

ROOT = Path(__file__).parents[2]
PAGES = {
    path.name: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
BLOCK = re.compile(r"^(?:<!-- file: (\S+) -->\n)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Their examples need programs that only tests/integrations has, and run there.
IN_INTEGRATIONS = ("coding-agents.md",)
# What the fake provider says when the last message holds the key.
REPLIES = {
    "your own fault": {"reason": "It blames.", "verdict": "FAIL"},
    "<text-a>\nOf course": {"reason": "It answers.", "winner": "A"},
    "<text-b>\nOf course": {"reason": "It answers.", "winner": "B"},
    "<criterion>": {"reason": "It does.", "verdict": "PASS"},
    "send a pan back": "Of course, for 30 days.",
    "charged twice": {"team": "billing"},
    "refund for order 7310": ToolCall("refund_status", {"order_id": "7310"}),
    "return my kettle": ToolCall("load_skill", {"name": "refunds"}),
    "Add up the sales": ToolCall("load_skill", {"name": "totals"}),
    "scripts/total.py": ToolCall(
        "run_skill_script", {"name": "totals", "path": "scripts/total.py", "args": ["sales.csv"]}
    ),
}


@pytest.mark.parametrize("page", [name for name in PAGES if "```python" in PAGES[name] and name not in IN_INTEGRATIONS])
def test_the_examples_run(project, provider, page, monkeypatch):
    if "mcp.server.mcpserver" in PAGES[page]:
        pytest.importorskip("mcp.server.mcpserver", reason="The page's server is written for mcp 2")
    if page == "skills.md" and sys.platform == "win32":
        pytest.skip("A skill's scripts run only on POSIX")
    provider.default = lambda seen: next((reply for key, reply in REPLIES.items() if key in seen.last_text), "Hello.")
    project.ini(llm_model=None)
    if page == "models.md":
        for name in ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "GOOGLE_VERTEX_BASE_URL"):
            monkeypatch.setenv(name, provider.url)
        monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "made-up")
    if page == "own-agent.md":
        for name, value in (AWS_KEYS | NO_AWS_FILES | {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": provider.url}).items():
            monkeypatch.setenv(name, value)
    for name, language, code in BLOCK.findall(PAGES[page]):
        if language == "python":
            name = re.match(r"# (\S+\.py)\n", code)[1]
        if name:
            project.write(name, code)
    for run in (project.run, project.replay):
        monkeypatch.setattr(registry, "_prompts", {})
        assert run("-Werror::trialrun.TrialrunWarning").ret == 0


def test_the_readmes_miss_is_the_real_message(project, provider):
    provider.script("30 days", "PASS")
    blocks = {language: code for _, language, code in BLOCK.findall(PAGES["README.md"])}
    project.write("test_support.py", blocks["python"])
    project.run()
    project.edit("free for 30", "free for 14", "test_support.py")
    assert "".join(f"E   {line}\n" for line in blocks["text"].splitlines()) in project.replay().text


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    folder = ROOT if page == "README.md" else next(ROOT.glob(f"docs/**/{page}")).parent
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", PAGES[page])):
        text = (folder / target).read_text(encoding="utf-8", errors="replace") if target else PAGES[page]
        headings = [
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall("^#+ (.*)", text, re.M)
        ]
        assert anchor in ["", *headings]


def test_the_error_rates_are_the_computed_ones():
    tables = runpy.run_path(str(ROOT / "benchmarks" / "plan_rates.py"))
    for name in ("red_chances", "sequential_plans"):
        assert "\n".join(tables[name]()) in PAGES["flaky-tests.md"]
