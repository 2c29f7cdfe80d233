"""The async producer, consumer and admin. They know a cluster only through the Kafka protocol."""
