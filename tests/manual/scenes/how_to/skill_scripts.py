import sys

import pytest

from trialrun import ToolCall

if sys.platform == "win32":
    pytest.skip("A skill's scripts run only on POSIX")

REPLIES = {
    "Add up the sales": ToolCall("load_skill", {"name": "totals"}),
    "scripts/total.py": ToolCall(
        "run_skill_script", {"name": "totals", "path": "scripts/total.py", "args": ["sales.csv"]}
    ),
    "Saved": "The total is in total.txt.",
}
