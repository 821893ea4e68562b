from support.records import chat, result, run_of, trial

from trialrun import Message
from trialrun._results.serialization import encode

REPLIES = {"renew": "Bring it to the desk with your library card."}
INSTEAD = {'git clone --branch trialrun-records "$(git remote get-url origin)" records': "true"}
ITEMS = ["book", "film", "map", "game", "atlas", "score", "comic", "laptop", "record", "puzzle", "journal", "toy"]


def _night(day):
    """One night has a flaky failure and one an outage. On the 12th the prompt is edited, and five cases break."""
    prompt = f"You work at a library. Answer {'in one sentence' if day >= 12 else 'fully, and say what to bring'}."
    failing = ITEMS[1:6] if day >= 12 else ["toy"] * (day == 4)
    for item in ITEMS:
        call = chat([Message("system", prompt), Message("user", f"How do I renew a {item}?")], cost=0.0001, ms=900.0)
        outcome = "error" if day == 7 else "failed" if item in failing else "passed"
        yield result(f"test_mentions_the_card[{item}]", trial(outcome, call))


def prepare(project, monkeypatch):
    for day in range(1, 14):
        tests = list(_night(day))
        status = 75 if day == 7 else int(any(test.outcome == "failed" for test in tests))
        text = encode(run_of(*tests, run=f"202603{day:02}T032300Z-a", exit_status=status))
        project.write(f"records/{day}.json", text.replace("t.py::", "test_library.py::"))
