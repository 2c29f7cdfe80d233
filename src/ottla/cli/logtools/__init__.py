"""`ottla log`: reads and repairs segment files, Ottla's or Apache Kafka's, without a broker."""
