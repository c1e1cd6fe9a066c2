"""A workload's view of a lasting lab, which others may change while it runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress

from finsy.proto import p4r

from p4loom.backends.wallclock import WallclockTestbed
from p4loom.controller.diff import Key, diff, key_of, read_entities, value_of
from p4loom.controller.grpc_client import GrpcClient
from p4loom.controller.loading import runs_program
from p4loom.controller.reconcile import in_parallel
from p4loom.errors import RunError
from p4loom.lab.blueprint import DEVICE_ID
from p4loom.lab.lasting import Lab
from p4loom.lab.pace import lowest_stretch
from p4loom.pipeline.deployment import Deployment
from p4loom.pipeline.program import Program
from p4loom.routing.plan import Plan, make_plan
from p4loom.scenario.schema import Scenario
from p4loom.topology.build import build_topology

_SILENCE_S = 10  # others' traffic never lets a lab fall idle, so our own silence must do


class _LabClient(GrpcClient):
    """A lab's user may stop or wipe a switch at any time. It then has nothing to read."""

    was_absent = False

    def read(self, entities: Sequence[p4r.Entity]) -> list[p4r.Entity]:
        try:
            return super().read(entities)
        except RunError:
            with suppress(RunError):
                if self.get_pipeline().p4info.ByteSize():
                    return super().read(entities)
            self.was_absent = True
            return []


class LabTestbed(WallclockTestbed):
    """Follows the lab's policy and faults. `on_replan` is told each new policy."""

    def __init__(self, deployment: Deployment, lab: Lab, clients: Mapping[str, _LabClient]) -> None:
        stretch = max(lab.stretch, lowest_stretch(deployment.topology))
        super().__init__(deployment, lab.fabric, clients, stretch)
        self.on_replan: Callable[[Plan], None] | None = None
        self._lab = lab
        self._lab_clients = clients
        self._scenario = lab.scenario
        self._processes = {name: lab.fabric.switch_process(name) for name in clients}
        self._remarks: list[str] = []
        self._look_around()

    def restart_switch(self, switch: str) -> None:
        super().restart_switch(switch)
        self._clients[switch].resign()

    def notes(self) -> list[str]:
        notes = [*super().notes(), *dict.fromkeys(self._remarks)]
        absent = [
            name
            for name, client in self._lab_clients.items()
            if client.was_absent or self._fabric.switch_process(name) != self._processes[name]
        ]
        if absent:
            notes.append(f"trims and drops may be missing for {', '.join(absent)}: it was down")
        if self.stretch > self._lab.stretch:
            notes.append(
                f"hosts sent at {self._lab.stretch / self.stretch:.0%} of the lab's link rate so "
                "that its switches keep up, which understates queues and delays; for true ones, "
                f"start the lab with --stretch {self.stretch:.0f}"
            )
        return notes

    def _look_around(self) -> None:
        self._down_links = set(self._fabric.ask("status")["down"])
        self._hosts.set_carriers(self._down_links)
        scenario = self._lab.scenario
        if scenario is self._scenario:
            return
        self._scenario = scenario
        if self.on_replan is None:
            self._remarks.append("the lab's policy changed, and this workload's hosts kept theirs")
            return
        self.on_replan(make_plan(scenario, self._deployment.topology))
        self._remarks.append(f"hosts took up a new policy at {self.now_ns() / 1000:,.1f} us")
        for host in self._deployment.topology.hosts:
            self.wake(host)

    def _is_idle(self) -> bool:
        silent_s = (self.now_ns() - self._hosts.last_sent_ns) * self.stretch / 1e9
        waiting = self._timers.waiting or self._hosts.next_ns < float("inf")
        return super()._is_idle() or (silent_s > _SILENCE_S and not waiting)


def under_lab_policy(name: str, scenario: Scenario) -> Scenario:
    """The scenario with the routing and trimming that the lab's switches and hosts now have."""
    with Lab.open(name) as lab:
        lab.check_cabling(build_topology(scenario), scenario)
        present = lab.scenario
    return scenario.model_copy(update={"routing": present.routing, "trimming": present.trimming})


@contextmanager
def open_lab(
    name: str, deployment: Deployment, on_replan: Callable[[Plan], None] | None = None
) -> Iterator[LabTestbed]:
    """The running lab as a testbed, with its entries as they are, edits by hand included.

    Entries that the deployment has beyond the lab's own are written for the length of the block.
    """
    with ExitStack() as stack:
        lab = stack.enter_context(Lab.open(name))
        lab.check_cabling(deployment.topology, lab.scenario)
        lab.fabric.ask("reserve")
        program, target = deployment.program, lab.fabric.blueprint.target
        clients = {
            switch: _LabClient(switch, lab.fabric.address(switch), DEVICE_ID, schema=program.schema)
            for switch in deployment.topology.switches
        }
        stack.callback(in_parallel, GrpcClient.close, clients.values())
        own = lab.deployment()
        for switch, client in clients.items():
            usual, needed = (
                [entry.encode(program.schema) for entry in each.entries(switch, target)]
                for each in (own, deployment)
            )
            values = {key_of(entity): value_of(entity) for entity in usual}
            if extra := [each for each in needed if values.get(key_of(each)) != value_of(each)]:
                keys = set(map(key_of, extra))
                before = _replace(client, program, keys, extra)
                stack.callback(_replace, client, program, keys, before)
        testbed = stack.enter_context(closing(LabTestbed(deployment, lab, clients)))
        testbed.on_replan = on_replan
        yield testbed


def _replace(
    client: GrpcClient, program: Program, keys: set[Key], wanted: list[p4r.Entity]
) -> list[p4r.Entity]:
    """Make the entries with these keys the wanted ones, and return what they were."""
    if not runs_program(client, program):
        raise RunError(f"switch {client.name} is not loaded; repair it with `p4loom apply`")
    present = [each for each in read_entities(client, program.schema) if key_of(each) in keys]
    client.write(diff(program.schema, present, wanted).updates)
    client.resign()
    return present
