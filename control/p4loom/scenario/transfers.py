"""The `transport` section, and the workloads that move bytes between hosts."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from p4loom.scenario.base import Section


class Transport(Section):
    """How hosts move data."""

    kind: Literal["mrc", "roce", "datagram"] = Field("mrc", description="The protocol.")
    payload_bytes: int = Field(4096, description="Data in a full packet.")


class Permutation(Section):
    """Every host sends to one other and receives from one other, chosen by the seed."""

    kind: Literal["permutation"]
    bytes: int = Field(200_000, ge=0, description="Size of each flow.")
