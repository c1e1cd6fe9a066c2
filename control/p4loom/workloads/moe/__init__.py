"""The `moe` workload: dispatch, experts and combine, checked against numpy."""

from p4loom.workloads.moe.job import MoeJob, make_job

__all__ = ["MoeJob", "make_job"]
