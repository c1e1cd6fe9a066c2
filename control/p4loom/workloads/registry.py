"""Which module makes the job for each kind of workload."""

from __future__ import annotations

import importlib

from p4loom.scenario.schema import Scenario
from p4loom.testbed import Job

# Imported when needed. Each has `make_job(scenario)`; kinds not listed move bytes between hosts.
_MODULES: dict[str, str] = {}


def make_job(scenario: Scenario) -> Job:
    """Check the scenario against its topology, and get its workload ready."""
    name = _MODULES.get(scenario.workload.kind, "transfers")
    if scenario.topology.kind == "lumorph" or scenario.workload.kind == "tenants":
        name = "optical"  # a rack's wafers run circuit.p4, whatever the workload
    job: Job = importlib.import_module(f"p4loom.workloads.{name}").make_job(scenario)
    return job
