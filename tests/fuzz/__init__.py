"""Feeds bad bytes to the code that reads requests, batches and logs. See docs/fuzzing.md."""
