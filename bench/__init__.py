"""Measures Ottla beside Apache Kafka on this machine: `make bench`, or `make bench ARGS=--help` for the options."""
