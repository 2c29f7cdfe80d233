"""One partition on disk, in Kafka's layout. The segments are the truth; all else can be rebuilt from them."""
