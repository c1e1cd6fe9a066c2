"""The scenario file as a JSON Schema, for editors and for the reference in docs/."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from p4loom.scenario.schema import Scenario


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # "Link Gbps" says no more than link_gbps


def json_schema(model: type[BaseModel] = Scenario) -> dict[str, Any]:
    """Types, ranges and defaults. Rules that join two keys are only checked on loading."""
    schema = model.model_json_schema(schema_generator=_ForEditors)
    return {"$schema": _ForEditors.schema_dialect, **schema}
