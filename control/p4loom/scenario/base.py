"""What every section of a scenario has in common."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationInfo,
    field_validator,
)


class Section(BaseModel):
    """Immutable, and strict about keys, so that a misspelt one is never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _no_truth_value_for_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        # pydantic would read `true` as 1.
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and annotation in (int, float, int | None, float | None):
            raise ValueError(f"expected a number, not {str(value).lower()}")
        return value


def _beside_scenario(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return (folder / path.expanduser()).absolute()


def _number_as_name(value: Any) -> Any:
    return str(value) if type(value) is int else value


InputPath = Annotated[Path, AfterValidator(_beside_scenario)]
"""A path relative to the scenario file."""

Name = Annotated[str, BeforeValidator(_number_as_name)]
"""A node's name. Graph files often number their nodes, and YAML reads those as integers."""
