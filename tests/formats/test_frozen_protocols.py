"""Released cassettes of every protocol keep replaying. A failure is a break for users: fix the code, not the sample."""

import base64
import shutil
from pathlib import Path

from support.provider import Raw

from trialrun._cassettes.keys import key_as_it_stands
from trialrun._cassettes.order import with_ordered_results
from trialrun._cassettes.store import read_cassette
from trialrun._core.jsonish import without
from trialrun._protocols.routes import OPENAI_CHAT, SHARED_FIELDS

SAMPLE = Path(__file__).parent / "cassette-1-protocols"
TESTS = 13


def lay_out_sample(project):
    shutil.copytree(SAMPLE, project.path, dirs_exist_ok=True)
    (project.path / "recorded.py").rename(project.path / "test_recorded.py")
    ignored = [r"day-\d+", r"\b77\d{7}\b", r"\d{4}-\d\d-\d\dT[\d:]{8}"]
    project.ini(llm_ignore="\n".join(ignored), llm_redact=r"\b\w+@shop\.test", llm_record_urls="/search")


def reply_from_header(seen):
    status, content_type, content = seen.headers["x-reply"].split()
    return Raw(base64.b64decode(content), int(status), {"content-type": content_type})


def unpacked(paths):
    return repr({path.name: list(map(comparable, read_cassette(path)[1].values())) for path in paths})


def comparable(stored):
    """Less its latency and the marks that format 1 lacks, and with parallel results in today's order."""
    entry = without(stored.whole(), "ms", "flagged", "values")
    if entry["protocol"] == "openai-chat":
        messages = with_ordered_results(entry["request"]["messages"], OPENAI_CHAT, SHARED_FIELDS)
        entry["request"] = entry["request"] | {"messages": messages}
        entry["key"] = key_as_it_stands("openai-chat", entry["request"])
    return entry


def test_every_protocol_replays_with_no_key_and_no_change(project, forget_keys):
    forget_keys()
    lay_out_sample(project)
    frozen = project.snapshot()
    project.replay().assert_outcomes(passed=TESTS)
    project.run("--llm-mode=auto").assert_outcomes(passed=TESTS)
    assert project.requests == 0
    assert project.snapshot() == frozen


def test_recording_again_stores_the_same(project, provider):
    """A replay only reads. This holds the writing to the sample too: what is kept, and what is hidden in a reply."""
    lay_out_sample(project)
    frozen = unpacked(project.cassettes)
    for path in project.cassettes:
        # Recording that one would need the classifier.
        if "entailment" not in path.name:
            path.unlink()
    provider.default = reply_from_header
    project.run().assert_outcomes(passed=TESTS)
    stored = unpacked(project.cassettes)
    # The sample blanks a credential that a reply echoes from its request. It is stored so that a replay restores it.
    assert stored.count("<<sent:1>>") == 1
    assert stored.replace("<<sent:1>>", "<<redacted:1>>") == frozen
