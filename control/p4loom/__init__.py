"""Run AI-cluster fabric designs on real P4. What this module exports is public; the rest is not."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from p4loom.circuit_sum import all_reduce_over_circuits as all_reduce_over_circuits
    from p4loom.compiler.compiled import Compiled as Compiled
    from p4loom.compiler.compiled import compile as compile
    from p4loom.controller.loading import Applied as Applied
    from p4loom.controller.loading import ApplyOptions as ApplyOptions
    from p4loom.engine.device import Device as Device
    from p4loom.errors import InputError as InputError
    from p4loom.errors import P4loomError as P4loomError
    from p4loom.errors import RunError as RunError
    from p4loom.lab.applying import apply as apply
    from p4loom.lab.lasting import Lab as Lab
    from p4loom.optical.allocator import Allocation as Allocation
    from p4loom.optical.allocator import Allocator as Allocator
    from p4loom.optical.model import all_reduce_costs as all_reduce_costs
    from p4loom.optical.rack import DoesNotFit as DoesNotFit
    from p4loom.optical.training import TrainingStep as TrainingStep
    from p4loom.optical.training import step_times_us as step_times_us
    from p4loom.pipeline.program import Program as Program
    from p4loom.pipeline.program import load_program as load_program
    from p4loom.probing import probe as probe
    from p4loom.report.stored import read_result as read_result
    from p4loom.report.stored import write_results as write_results
    from p4loom.result import Result as Result
    from p4loom.routing.mox.study import FittedWeights as FittedWeights
    from p4loom.routing.mox.study import Routed as Routed
    from p4loom.routing.mox.study import mox_route as mox_route
    from p4loom.routing.mox.study import mox_weights as mox_weights
    from p4loom.routing.overview import Overview as Overview
    from p4loom.routing.overview import overviews as overviews
    from p4loom.routing.plan import Plan as Plan
    from p4loom.routing.plan import make_plan as make_plan
    from p4loom.runner import run as run
    from p4loom.scenario.loading import load as load
    from p4loom.scenario.optical import Lumorph as Lumorph
    from p4loom.scenario.schema import Scenario as Scenario
    from p4loom.sending import send as send
    from p4loom.sweep.runner import run_sweep as run_sweep
    from p4loom.sweep.table import SweepResult as SweepResult
    from p4loom.topology.build import build_topology as build_topology
    from p4loom.topology.graph import Topology as Topology
    from p4loom.tracing import PacketTrace as PacketTrace
    from p4loom.tracing import trace as trace
    from p4loom.workloads.probe.diagnosis import Diagnosis as Diagnosis

# Imported on first use, so that a command pays only for what it needs.
_EXPORTS = {
    "circuit_sum": ("all_reduce_over_circuits",),
    "compiler.compiled": ("Compiled", "compile"),
    "controller.loading": ("Applied", "ApplyOptions"),
    "engine.device": ("Device",),
    "errors": ("InputError", "P4loomError", "RunError"),
    "lab.applying": ("apply",),
    "lab.lasting": ("Lab",),
    "optical.allocator": ("Allocation", "Allocator"),
    "optical.model": ("all_reduce_costs",),
    "optical.rack": ("DoesNotFit",),
    "optical.training": ("TrainingStep", "step_times_us"),
    "pipeline.program": ("Program", "load_program"),
    "probing": ("probe",),
    "report.stored": ("read_result", "write_results"),
    "result": ("Result",),
    "routing.mox.study": ("FittedWeights", "Routed", "mox_route", "mox_weights"),
    "routing.overview": ("Overview", "overviews"),
    "routing.plan": ("Plan", "make_plan"),
    "runner": ("run",),
    "scenario.loading": ("load",),
    "scenario.optical": ("Lumorph",),
    "scenario.schema": ("Scenario",),
    "sending": ("send",),
    "sweep.runner": ("run_sweep",),
    "sweep.table": ("SweepResult",),
    "topology.build": ("build_topology",),
    "topology.graph": ("Topology",),
    "tracing": ("PacketTrace", "trace"),
    "workloads.probe.diagnosis": ("Diagnosis",),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'p4loom' has no attribute '{name}'")
    return getattr(importlib.import_module(f"p4loom.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
