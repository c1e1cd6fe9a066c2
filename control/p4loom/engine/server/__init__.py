"""One switch as a process, in wall time: P4Runtime over gRPC, ports on interfaces or nanomsg."""
