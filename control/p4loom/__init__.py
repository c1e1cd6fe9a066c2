"""Run AI-cluster fabric designs on real P4. What this module exports is public; the rest is not."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from p4loom.compiler.compiled import Compiled as Compiled
    from p4loom.compiler.compiled import compile as compile
    from p4loom.errors import InputError as InputError
    from p4loom.errors import P4loomError as P4loomError
    from p4loom.errors import RunError as RunError
    from p4loom.result import Result as Result
    from p4loom.runner import run as run
    from p4loom.scenario.loading import load as load
    from p4loom.scenario.schema import Scenario as Scenario
    from p4loom.tracing import PacketTrace as PacketTrace
    from p4loom.tracing import trace as trace

# Imported on first use, so that a command pays only for what it needs.
_EXPORTS = {
    "compiler.compiled": ("Compiled", "compile"),
    "errors": ("InputError", "P4loomError", "RunError"),
    "result": ("Result",),
    "runner": ("run",),
    "scenario.loading": ("load",),
    "scenario.schema": ("Scenario",),
    "tracing": ("PacketTrace", "trace"),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'p4loom' has no attribute '{name}'")
    return getattr(importlib.import_module(f"p4loom.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
