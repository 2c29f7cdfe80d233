"""Five real Kafka clients behind one small interface, so that a test is written once and run with each."""
