"""The scenario file: its schema, and errors that say where in the file they are."""
