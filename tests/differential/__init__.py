"""Sends the same seeded requests to Apache Kafka and to Ottla, and compares the replies."""
