"""The pytest plugin, and the only package that imports pytest.

`entry.py` has the hooks that load on every start, in the order of a run. The folders follow the same order:
`collect` turns each llm test into a `TestSpec`, `run` turns that into trials and one report, `concurrent` starts
trials ahead for `--llm-jobs`, and `session` gathers the results and ends the run.
"""

from trialrun._plugin.compat import skip_assertion_rewriting

skip_assertion_rewriting()
