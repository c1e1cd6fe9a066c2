"""From a scenario to its tenants, each with GPUs and circuits."""

from __future__ import annotations

import random
from dataclasses import dataclass
from typing import Any

from p4loom.errors import InputError, did_you_mean
from p4loom.optical.allocator import Allocation, Allocator
from p4loom.optical.model import all_reduce_costs
from p4loom.optical.rack import Circuit
from p4loom.scenario.optical import Lumorph, Tenant, Tenants
from p4loom.scenario.schema import Scenario
from p4loom.scenario.transfers import AllReduce
from p4loom.topology.lumorph import gpu_name

_ROUNDS_DESCRIBED = 16
_CIRCUITS_DESCRIBED = 768


@dataclass(frozen=True)
class Admitted:
    """A tenant that the rack has taken."""

    name: str
    size_bytes: int
    start_ns: int
    allocation: Allocation

    @property
    def hosts(self) -> list[str]:
        """Its GPUs' names, in rank order."""
        return [gpu_name(gpu) for gpu in self.allocation.gpus]

    def describe(self, rack: Lumorph) -> dict[str, Any]:
        """What it holds and what the model expects, as JSON of bounded size."""
        allocation, schedule = self.allocation, self.allocation.schedule
        costs = all_reduce_costs(len(allocation.gpus), self.size_bytes, rack)
        shown = _ROUNDS_DESCRIBED if schedule.switches_each_round else 1
        return {
            "name": self.name,
            "gpus": self.hosts,
            "bytes": self.size_bytes,
            "algorithm": schedule.algorithm,
            "passed_over": list(allocation.passed_over),
            "waveguides": allocation.waveguide_count,
            "fibres": len(allocation.fibres),
            "round_count": len(schedule.rounds),
            "model_us": {name: cost.time_us for name, cost in costs.items()},
            "rounds": [
                {
                    "phase": "reduce_scatter" if each.reduces else "all_gather",
                    "circuit_count": len(circuits),
                    "circuits": [_describe(circuit) for circuit in circuits[:_CIRCUITS_DESCRIBED]],
                }
                for each, circuits in zip(
                    schedule.rounds[:shown], allocation.circuits, strict=False
                )
            ],
        }


def rack_of(scenario: Scenario) -> Lumorph:
    """The scenario's rack."""
    if not isinstance(scenario.topology, Lumorph):
        cause = f"tenants and circuits need a `lumorph` rack, not `{scenario.topology.kind}`"
        raise scenario.error(("topology", "kind"), cause)
    return scenario.topology


def workload_of(scenario: Scenario) -> Tenants:
    """The scenario's tenants: its own, or for `all_reduce` one that has the whole rack."""
    rack, workload = rack_of(scenario), scenario.workload
    if isinstance(workload, Tenants):
        return workload
    if isinstance(workload, AllReduce):
        if not workload.bytes:
            raise scenario.error(("workload", "bytes"), "there is nothing to sum in 0 bytes")
        return Tenants(kind="tenants", tenants=[Tenant(gpus=rack.gpus)], bytes=workload.bytes)
    raise scenario.error(
        ("workload", "kind"),
        f"a `lumorph` rack runs `tenants` or `all_reduce`, not `{workload.kind}`",
    )


def admit(scenario: Scenario) -> list[Admitted]:
    """Allocate every tenant. Those that name their GPUs go first, so that others leave them."""
    rack, workload = rack_of(scenario), workload_of(scenario)
    shuffle = random.Random(scenario.seed) if workload.placement == "random" else None
    allocator = Allocator(rack, shuffle)
    admitted = {}
    own_tenants = workload is scenario.workload and workload.tenants
    listed = enumerate(workload.listed(rack).items())
    for index, (name, spec) in sorted(listed, key=lambda each: isinstance(each[1][1].gpus, int)):
        size_bytes = spec.bytes or workload.bytes
        try:
            gpus = spec.gpus if isinstance(spec.gpus, int) else _numbers(rack, spec.gpus)
            allocation = allocator.allocate(gpus, size_bytes, spec.algorithm)
        except InputError as refusal:
            key = ("workload", "tenants", index) if own_tenants else ("topology",)
            raise scenario.error(key, f"tenant '{name}': {refusal.cause}") from None
        admitted[index] = Admitted(name, size_bytes, round(spec.start_us * 1000), allocation)
    return [admitted[index] for index in sorted(admitted)]


def _numbers(rack: Lumorph, hosts: list[str]) -> list[int]:
    numbers = {gpu_name(gpu): gpu for gpu in range(rack.gpus)}
    for host in hosts:
        if host not in numbers:
            known = f"the GPUs are h0 to {gpu_name(rack.gpus - 1)}"
            raise InputError(f"there is no GPU '{host}': {known}{did_you_mean(host, numbers)}")
    return [numbers[host] for host in hosts]


def _describe(circuit: Circuit) -> list[Any]:
    wavelengths = circuit.wavelengths
    return [gpu_name(circuit.src), gpu_name(circuit.dst), wavelengths.start, len(wavelengths)]
