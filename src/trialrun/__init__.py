"""pytest for LLM prompts, agents, MCP servers and skills.

PYTEST_DONT_REWRITE: this module is often imported before pytest starts, and has no assertions to rewrite.
"""

import functools as _functools


@_functools.cache
def _public():
    """The names that `__init__.pyi` lists. pytest imports this package on every start, and mostly uses none of them."""
    import lazy_loader

    return lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name):
    load, _, names = _public()
    return names if name == "__all__" else load(name)


def __dir__():
    return _public()[1]()
