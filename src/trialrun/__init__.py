"""pytest for LLM prompts, agents, MCP servers and skills.

PYTEST_DONT_REWRITE: this module is often imported before pytest starts, and has no assertions to rewrite.
"""

import lazy_loader as _lazy_loader

# pytest imports this package on every start, so the names that `__init__.pyi` lists are loaded only when used.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
