"""p4c's output, and the table entries that a plan becomes: one module per P4 control."""
