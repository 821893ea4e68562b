"""Harmless attacks on your own assistant: a pack of probes, a scan that sends them, and a proposal for a fix."""

from trialrun.probes._healing import aheal_prompt, heal_prompt
from trialrun.probes._pack import injections, jailbreaks, leak_probes, topic_escapes
from trialrun.probes._result import ProbeResult, ScanResult
from trialrun.probes._scanning import ascan, scan

__all__ = [
    "ProbeResult",
    "ScanResult",
    "aheal_prompt",
    "ascan",
    "heal_prompt",
    "injections",
    "jailbreaks",
    "leak_probes",
    "scan",
    "topic_escapes",
]
