"""Answers "why does my consumer see nothing?". `examination` asks the cluster, and the other modules judge."""
