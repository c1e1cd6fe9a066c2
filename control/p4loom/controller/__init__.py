"""P4Runtime: loading, diffs, transactions and counters."""
