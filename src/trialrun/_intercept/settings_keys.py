"""Placeholder keys for pydantic-settings, which reads a copy of the environment and then its own files."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

from trialrun._runtime.credentials import is_placeholder
from trialrun._runtime.provider_keys import BY_VARIABLE, read_by_settings


def patch(module: Any, placeholder_for: Callable[[str, bool], str | None]) -> None:
    """A key gets a placeholder only after every source has failed to give one. The flag says that it is required."""
    from pydantic import ValidationError

    init = module.BaseSettings.__init__

    @functools.wraps(init)
    def init_with_placeholders(settings: Any, /, *args: Any, **values: Any) -> None:
        __tracebackhide__ = True
        fields = {name: each for name, *each in _key_fields(type(settings)) if not values.keys() & {name, each[0]}}
        lent: dict[str, str | None] = {}
        try:
            init(settings, *args, **values)
        except ValidationError as error:
            missing = [each["loc"] for each in error.errors() if each["type"] == "missing"]
            lent = {
                alias: placeholder_for(variable, True) for alias, variable in fields.values() if (alias,) in missing
            }
            if not (lent and all(lent.values())):
                raise
            init(settings, *args, **values, **lent)
        keys = {name: _text(getattr(settings, name)) for name in fields}
        for name, (_, variable) in fields.items():
            # For a client that was built earlier, with a placeholder.
            if keys[name] and name in settings.model_fields_set and not is_placeholder(keys[name]):
                read_by_settings[variable] = keys[name]
        empty = (fields[name] for name in fields if not keys[name])
        if optional := {alias: key for alias, variable in empty if (key := placeholder_for(variable, False))}:
            init(settings, *args, **values, **(lent | optional))

    module.BaseSettings.__init__ = init_with_placeholders


def _key_fields(model: Any) -> Iterator[tuple[str, str, str]]:
    """Each field that is read from a key variable: its name, the name that it is passed by, and that variable."""
    for name, field in model.model_fields.items():
        aliases = getattr(field.validation_alias, "choices", [field.validation_alias])
        variables = [each for each in aliases if isinstance(each, str)]
        alias = variables[0] if variables else name
        for variable in variables or [f"{model.model_config.get('env_prefix', '')}{name}"]:
            if variable.upper() in BY_VARIABLE:
                yield name, alias, variable.upper()
                break


def _text(value: Any) -> str:
    value = value.get_secret_value() if hasattr(value, "get_secret_value") else value
    return value if isinstance(value, str) else ""
