"""Cassettes written and read through their storage alone."""

import json

from trialrun._cassettes import format1
from trialrun._cassettes.packing import lay_out
from trialrun._cassettes.store import CassetteFile, Owner, Slot, StoredEntry, read_cassette
from trialrun._core.text import digest

PROMPT = "\n".join(f"Rule {n}: answer kindly about shelf {n * 7}." for n in range(200))


def cassette_in(root, name="test_it", module="test_it"):
    return CassetteFile(root / f".trialrun/cassettes/{module}/{name}-{digest(name, 10)}.json", Owner("test", name))


def entry(*said, reply="yes", trial=1, ms=1.0, **more):
    """A slot and its entry. A `reply` of None leaves the response out."""
    request = {"model": "m", "messages": [{"role": "user", "content": text} for text in said], **more}
    slot = Slot(digest(json.dumps(request), 24), trial, 1)
    response = {} if reply is None else {"response": {"status": 200, "headers": {}, "json": {"reply": reply}}}
    fields = {**slot._asdict(), "protocol": "openai-chat", "model": "m", "request": request, **response}
    return slot, StoredEntry(fields | {"cost_usd": None, "ms": ms})


def record(file, *entries):
    """As a trial that passed, and made just these calls."""
    for slot, stored in entries:
        file.add(slot, stored)
    with file.editing():
        file.entries = dict(entries)
    file.settle()
    return file


def record_in_format_1(file, *entries):
    listed = ",\n    ".join(lay_out(each, "    ") for each in format1.pack_entries(dict(entries)))
    file.path.parent.mkdir(parents=True, exist_ok=True)
    owner = json.dumps(file.owner._asdict())
    file.path.write_text(f'{{\n  "format": 1,\n  "owner": {owner},\n  "entries": [\n    {listed}\n  ]\n}}\n')
    return file


def on_disk(file):
    return {slot: stored.whole() for slot, stored in read_cassette(file.path)[1].items()}


def wholes(*entries):
    return {slot: stored.whole() for slot, stored in entries}


def pieces_in(root):
    return sorted(root.glob(".trialrun/cassettes/by-content/*"))
