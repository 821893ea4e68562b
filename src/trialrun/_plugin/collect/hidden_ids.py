"""Case ids that leave out a secret. Cassettes and baselines go by a hash of the id that spells it out."""

from __future__ import annotations

# By the id that is shown. It lasts for the process, as a module that is imported once may be collected twice.
SPELT_OUT: dict[str, str] = {}
