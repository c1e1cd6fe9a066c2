"""Addresses, paths, entropy values and weights: the plan that a routing policy compiles to."""
