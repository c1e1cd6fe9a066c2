"""The `transport` section, and the workloads that move bytes between hosts."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from p4loom.scenario.base import InputPath, Name, Section

MAX_FLOW_BYTES = 2**40
MAX_TIME_US = 1e9

Size = Annotated[int, Field(ge=0, le=MAX_FLOW_BYTES)]


class Transport(Section):
    """How hosts move data."""

    kind: Literal["mrc", "roce", "datagram"] = Field(
        "mrc",
        description="`mrc` sprays and retransmits selectively. `roce` keeps each queue pair on one "
        "path and goes back N, without PFC. `datagram` sprays and never retransmits.",
    )
    payload_bytes: int = Field(
        4096, ge=64, le=8192, multiple_of=4, description="Data in a full packet."
    )
    udp_port: int = Field(4791, ge=1, le=65535, description="The UDP destination port.")
    queue_pairs: int | None = Field(
        None,
        ge=1,
        le=256,
        description="Queue pairs over which each flow is striped. Default 1, and for `roce` one "
        "for each port that reaches the peer.",
    )
    first_psn: int | None = Field(
        None, ge=0, lt=2**24, description="The first PSN of every queue pair. Default random."
    )
    sack_bytes: int = Field(
        16384, ge=0, le=2**17, description="A receiver acknowledges once it has more than this."
    )
    timeout_us: float | None = Field(
        None,
        ge=0.1,
        le=MAX_TIME_US,
        description="Silence after which a packet is sent again. Default two round trips and a "
        "full queue at every switch.",
    )
    probe_interval_us: float | None = Field(
        None,
        ge=0.1,
        le=MAX_TIME_US,
        description="How often a path that is assumed bad is probed. Default one timeout.",
    )
    give_up_us: float | None = Field(
        None,
        gt=0,
        le=MAX_TIME_US,
        description="A flow fails after this long without progress. Default 200 timeouts, or 20 "
        "in wall time.",
    )
    rate_gbps: float | None = Field(
        None,
        ge=1e-6,
        description="For `datagram`, each flow's rate. Default 90% of its share of the busiest "
        "link that it crosses.",
    )

    @model_validator(mode="after")
    def _rate_is_for_datagrams(self) -> Self:
        if self.rate_gbps is not None and self.kind != "datagram":
            raise ValueError(f"rate_gbps paces datagrams; {self.kind} finds its own rate")
        return self


class Permutation(Section):
    """Every host sends to one other and receives from one other."""

    kind: Literal["permutation"]
    bytes: Size = Field(200_000, description="Size of each flow.")
    shift: int | None = Field(
        None, description="Host i sends to host i + shift. Default a draw by the seed."
    )


class Incast(Section):
    """Many hosts send to one, all at once."""

    kind: Literal["incast"]
    bytes: Size = Field(200_000, description="Size of each flow.")
    senders: int | None = Field(
        None, ge=1, description="How many of the first hosts send. Default 15, or all if fewer."
    )
    dst: Name | None = Field(None, description="The receiver. Default the last host.")


class AllToAll(Section):
    """Every host sends to every other, beginning with the next in order."""

    kind: Literal["all_to_all"]
    bytes: Size = Field(20_000, description="Size of each flow.")
    parallel: int | None = Field(
        None, ge=1, description="Flows that a host has under way at once. Default all."
    )


class AllReduce(Section):
    """A ring all-reduce of float32 vectors. Every host's sum is checked against numpy's.

    On a `lumorph` rack it is one tenant with every GPU, and the model picks the algorithm.
    """

    kind: Literal["all_reduce"]
    bytes: Size = Field(1_000_000, multiple_of=4, description="Size of each host's vector.")
    ring: Literal["in_order", "shuffled"] = Field(
        "in_order", description="The hosts' places in the ring. Shuffled, most hops cross spines."
    )


class FlowSpec(Section):
    """One transfer."""

    src: Name = Field(description="The sending host.")
    dst: Name = Field(description="The receiving host.")
    bytes: Size = Field(description="Its size.")
    start_us: float = Field(0, ge=0, le=MAX_TIME_US, description="When it starts.")


class Flows(Section):
    """Transfers listed one by one."""

    kind: Literal["flows"]
    flows: list[FlowSpec] = Field(min_length=1, description="The transfers.")


class HtsimMatrix(Section):
    """The connections and triggers of an htsim .cm file. Its node n is the n-th host, from 0."""

    kind: Literal["htsim"]
    path: InputPath = Field(description="The file, relative to the scenario.")
    start_unit: Literal["us", "ps"] | None = Field(
        None, description="The unit of `start`: us in uet-htsim, the default, and ps in csg-htsim."
    )


class KvTransfer(Section):
    """Prefill hosts send KV caches of uneven size to decode hosts, at random times."""

    kind: Literal["kv_transfer"]
    bytes: int = Field(1_000_000, ge=1, le=2**34, description="The mean size of a cache.")
    sigma: float = Field(
        1, ge=0, le=3, description="The spread of the log-normal sizes. At 0 all are equal."
    )
    transfers: int | None = Field(None, ge=1, description="Default 4 for each prefill host.")
    load: float = Field(
        0.5,
        ge=1e-3,
        description="Poisson arrivals offer this share of the NIC bandwidth of the smaller pool.",
    )
    prefill_share: float = Field(0.5, gt=0, lt=1, description="The share of hosts that prefill.")
    placement: Literal["block", "random"] = Field(
        "block", description="The prefill hosts are the first ones, or are drawn by the seed."
    )
