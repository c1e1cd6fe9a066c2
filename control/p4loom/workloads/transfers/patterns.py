"""From a scenario's workload to its flows."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence

from p4loom.routing.names import Names
from p4loom.scenario.schema import Scenario
from p4loom.scenario.transfers import AllToAll, Flows, HtsimMatrix, Incast, KvTransfer, Permutation
from p4loom.topology.graph import Topology
from p4loom.workloads.transfers.htsim import read_matrix
from p4loom.workloads.transfers.traffic import MAX_FLOWS, Flow, Traffic, Trigger

_INCAST_SENDERS = 15
_TRANSFERS_PER_PREFILL_HOST = 4


def make_traffic(scenario: Scenario, topology: Topology) -> Traffic:
    """The same for the same seed and number of hosts, whatever the routing and transport."""
    workload, rng = scenario.workload, random.Random(f"traffic {scenario.seed}")
    match workload:
        case Permutation():
            return _permutation(scenario, workload, topology.hosts, rng)
        case Incast():
            return _incast(scenario, workload, topology)
        case AllToAll():
            return _all_to_all(scenario, workload, topology.hosts)
        case Flows():
            return _listed(scenario, workload, topology)
        case HtsimMatrix():
            return read_matrix(workload.path, topology.hosts, workload.start_unit)
        case KvTransfer():
            return _kv_transfer(scenario, workload, topology, rng)
    raise scenario.error(("workload", "kind"), f"'{workload.kind}' is not a list of transfers")


def _permutation(
    scenario: Scenario, spec: Permutation, hosts: Sequence[str], rng: random.Random
) -> Traffic:
    partners = list(hosts)
    if spec.shift is None:
        while any(host == partner for host, partner in zip(hosts, partners, strict=True)):
            rng.shuffle(partners)
    elif shift := spec.shift % len(hosts):
        partners = partners[shift:] + partners[:shift]
    else:
        cause = f"with {len(hosts)} hosts, a shift of {spec.shift} sends each to itself"
        raise scenario.error(("workload", "shift"), cause)
    return Traffic([Flow(*pair, spec.bytes) for pair in zip(hosts, partners, strict=True)])


def _incast(scenario: Scenario, spec: Incast, topology: Topology) -> Traffic:
    dst = topology.hosts[-1]
    if spec.dst is not None:
        dst = Names(scenario, topology).host(spec.dst, ("workload", "dst"))
    others = [host for host in topology.hosts if host != dst]
    if spec.senders and spec.senders > len(others):
        cause = f"{spec.senders} senders are asked for, but only {len(others)} hosts can send"
        raise scenario.error(("workload", "senders"), cause)
    return Traffic(
        [Flow(src, dst, spec.bytes) for src in others[: spec.senders or _INCAST_SENDERS]]
    )


def _all_to_all(scenario: Scenario, spec: AllToAll, hosts: Sequence[str]) -> Traffic:
    count = len(hosts)
    _check_count(scenario, count * (count - 1))
    parallel = spec.parallel or count
    # Each host has a trigger, by which a finished flow starts the next.
    flows = [
        Flow(
            src,
            hosts[(index + step) % count],
            spec.bytes,
            waits_for=index if step > parallel else None,
            when_sent=index,
        )
        for step in range(1, count)
        for index, src in enumerate(hosts)
    ]
    return Traffic(flows, dict.fromkeys(range(count), Trigger("multishot")))


def _listed(scenario: Scenario, spec: Flows, topology: Topology) -> Traffic:
    names, flows = Names(scenario, topology), []
    for index, flow in enumerate(spec.flows):
        key = ("workload", "flows", index)
        src, dst = names.host(flow.src, (*key, "src")), names.host(flow.dst, (*key, "dst"))
        if src == dst:
            raise scenario.error(key, f"{src} cannot send to itself")
        flows.append(Flow(src, dst, flow.bytes, round(1000 * flow.start_us)))
    return Traffic(flows)


def _kv_transfer(
    scenario: Scenario, spec: KvTransfer, topology: Topology, rng: random.Random
) -> Traffic:
    hosts = list(topology.hosts)
    if spec.placement == "random":
        rng.shuffle(hosts)
    split = min(max(1, round(spec.prefill_share * len(hosts))), len(hosts) - 1)
    prefill, decode = hosts[:split], hosts[split:]
    count = spec.transfers or _TRANSFERS_PER_PREFILL_HOST * len(prefill)
    _check_count(scenario, count)
    pool_gbps = min(
        sum(topology.links[port.link].gbps for host in pool for port in topology.ports(host))
        for pool in (prefill, decode)
    )
    gap_ns = 8 * spec.bytes / (spec.load * pool_gbps)
    log_median = math.log(spec.bytes) - spec.sigma**2 / 2
    flows, start_ns = [], 0.0
    for _ in range(count):
        size_bytes = max(1, round(rng.lognormvariate(log_median, spec.sigma)))
        flows.append(Flow(rng.choice(prefill), rng.choice(decode), size_bytes, round(start_ns)))
        start_ns += rng.expovariate(1 / gap_ns)
    return Traffic(flows)


def _check_count(scenario: Scenario, flows: int) -> None:
    if flows > MAX_FLOWS:
        raise scenario.error(("workload",), f"{flows:,} flows are over the limit of {MAX_FLOWS:,}")
