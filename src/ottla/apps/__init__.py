"""What every Kafka team writes again, built once on the client, so that it runs against Apache Kafka too."""
