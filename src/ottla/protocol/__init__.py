"""Kafka's wire and record formats. Nothing here does I/O."""
