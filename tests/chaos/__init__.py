"""Faults a cluster of real processes while real clients use it: `make chaos`, or `make chaos ARGS=--help`."""
