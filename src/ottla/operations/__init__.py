"""What the command line, Kafka's scripts and the web console share. It returns typed data, and prints nothing."""
