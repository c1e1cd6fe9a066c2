"""Runs a grid of settings and seeds, here or on a Dask cluster, and compares the results."""
