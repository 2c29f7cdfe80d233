"""Runs several brokers: on this machine under a supervisor, or on others over ssh."""

SHAPE_FILE = "cluster.json"  # It marks a folder as a cluster's.
MAX_BROKERS = 64
