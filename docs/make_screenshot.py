"""Remake docs/report.png from the demo suite's recordings. It needs chromium.

python docs/make_screenshot.py
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from trialrun._report.html.page import render_html
from trialrun._results.serialization import read_record

DOCS = Path(__file__).resolve().parent
sys.path.insert(0, str(DOCS.parent / "tests"))
from support.browser import chromium  # noqa: E402

with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
    record, report = Path(scratch, "run.json"), Path(scratch, "report.html")
    demo = [sys.executable, "-m", "trialrun", "demo", "--", f"--llm-json={record}"]
    subprocess.run(demo, cwd=scratch, check=True, stdout=subprocess.DEVNULL)
    report.write_text(render_html(read_record(record)), encoding="utf-8")
    page = browser.new_page(viewport={"width": 1200, "height": 800}, color_scheme="light")
    page.goto(report.as_uri())
    board = page.locator(".board").first.bounding_box()
    area = {"x": 0, "y": 0, "width": 1200, "height": board["y"] + board["height"] + 16}
    page.screenshot(path=DOCS / "report.png", clip=area, full_page=True)
