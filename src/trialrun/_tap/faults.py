"""What to tell the user when a provider does not answer."""

from __future__ import annotations

from trialrun._protocols.responses import Fault
from trialrun._tap.halts import LONGEST_WAIT


def explain_fault(fault: Fault, target: str, host: str) -> str:
    what = "got no reply" if fault.status is None else f"failed with status {fault.status}"
    where = f" at {host}" if host else ""
    return f"The call to {target}{where} {what}: {fault.detail.rstrip('.')}. {_advice(fault)}"


def _advice(fault: Fault) -> str:
    if fault.quota_spent:
        return "The account's quota is spent: add credit, or replay with --llm-mode=replay."
    if fault.retry_after is not None and fault.retry_after > LONGEST_WAIT:
        return f"It asks for a wait of {fault.retry_after:,.0f} s, and trialrun waits {LONGEST_WAIT:.0f} s at most."
    if fault.status is None:
        return "Check the address and the network, or allow a longer timeout."
    if fault.status in (401, 403):
        return "Check the API key and what it may use."
    if fault.status == 404:
        return "Check the model's name and the base URL."
    if fault.status == 429:
        return "Try again later, or slow down with Model(rpm=..., tpm=...)."
    if fault.status == 408 or fault.status >= 500:
        return "Try again later."
    return "Check the base URL." if fault.status < 400 else "The request has to change."
