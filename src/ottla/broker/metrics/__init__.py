"""A broker's Prometheus metrics and health checks.

Requests only add to plain numbers (`meter`, and `replication/tally.py`). At a scrape, `collection` reads those and the
broker's state, and `exposition` writes them out. Without `metrics.port`, nothing here is imported.
"""
