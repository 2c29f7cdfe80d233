"""Apache Kafka's shell scripts, with their flags, carried out by Ottla."""
