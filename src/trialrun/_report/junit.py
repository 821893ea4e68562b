"""Taking secrets out of the JUnit file, where pytest writes test ids, properties and output as it got them."""

from __future__ import annotations

import xml.etree.ElementTree as ET
from pathlib import Path

from trialrun._core.redaction import redact
from trialrun._core.text import digest
from trialrun._runtime.files import write_atomically

# The other attributes are counts and times, which a pattern for digits must not spoil.
_WORDED = ("name", "classname", "value", "message")


def redact_junit(path: Path) -> None:
    """A file with no secret in it stays as it is."""
    root = ET.parse(path).getroot()
    changed = False
    for element in root.iter():
        if element.text and (text := redact(element.text)) != element.text:
            element.text, changed = text, True
        for name, value in list(element.items()):
            if name in _WORDED and (text := redact(value)) != value:
                # CI services take two cases of one name for the same test.
                element.set(name, f"{text} {digest(value, 10)}" if element.tag == "testcase" else text)
                changed = True
    if changed:
        write_atomically(path, ET.tostring(root, encoding="utf-8", xml_declaration=True), durable=False)
