"""Sojourn, the floor and a peer on one workload. docs/benchmarks.md has the method and the figures."""
