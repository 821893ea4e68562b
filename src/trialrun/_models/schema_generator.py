"""JSON schemas that are the same in every process."""

from __future__ import annotations

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from trialrun._core.sets import in_order


class SchemaGenerator(GenerateJsonSchema):
    def encode_default(self, dft: Any) -> Any:
        encode = super().encode_default
        # pydantic goes by the default's own type, and does not know that of a sorted set. In a list it need not.
        return in_order(dft, lambda value: encode(value) if value is dft else encode([value])[0], is_default=True)
