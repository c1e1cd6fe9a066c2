"""The probes that `p4loom probe` sends, and what their losses mean."""
