"""`p4loom compile`: entries and paths for a scenario, proved sound and written to files."""
