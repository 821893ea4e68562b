"""pytest's JUnit writer knows `<error>` only for set-up and teardown. This uses its private parts to add the body."""

from __future__ import annotations

from typing import Any

import pytest
from _pytest.junitxml import bin_xml_escape, xml_key


def report_as_error(config: pytest.Config, report: pytest.TestReport) -> None:
    """Call this before the writer sees the report."""
    if (writer := config.stash.get(xml_key, None)) is None:
        return
    case: Any = writer.node_reporter(report)

    def append_error(failed: pytest.TestReport) -> None:
        del case.append_failure
        crash = getattr(failed.longrepr, "reprcrash", None)
        case._add_simple("error", bin_xml_escape(crash.message if crash else failed.longrepr), str(failed.longrepr))

    case.append_failure = append_error
