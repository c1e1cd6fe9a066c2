"""The `tenants` workload: all-reduces of real data, side by side on a LUMORPH rack."""

from p4loom.workloads.optical.job import OpticalJob as make_job

__all__ = ["make_job"]
