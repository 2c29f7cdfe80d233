"""Several brokers on one machine, a process each, under a supervisor."""

SHAPE_FILE = "cluster.json"  # It marks a folder as a cluster's.
MAX_BROKERS = 64
