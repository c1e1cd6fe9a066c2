"""Jobs: each kind of workload, made ready for a scenario and driven on any testbed."""
