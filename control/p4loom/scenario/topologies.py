"""The `topology` section: a generator and its sizes, or a file."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field

from p4loom.scenario.base import InputPath, Section


class Cabled(Section):
    """Settings that every kind of topology has."""

    link_gbps: float = Field(100, gt=0, description="The rate of each cable.")
    link_delay_us: float = Field(1, ge=0, description="The one-way delay of each cable.")


class Multiplane(Cabled):
    """Independent two-tier Clos planes. Every host has one port in each."""

    kind: Literal["multiplane"]
    planes: int = Field(4, ge=1, description="Planes.")
    leaves: int = Field(4, ge=1, description="Leaves in each plane.")
    spines: int = Field(4, ge=1, description="Spines in each plane.")
    hosts_per_leaf: int = Field(4, ge=1, description="Hosts on each leaf.")


class TopologyFile(Cabled):
    """Another tool's file."""

    kind: Literal["file"]
    path: InputPath = Field(description="The file, relative to the scenario.")


TopologySpec = Annotated[Multiplane | TopologyFile, Field(discriminator="kind")]
