"""What is fuzzed. Each module has `seeds()`, and `check(data)`, which raises on a fault or says what came of `data`."""

NAMES = ("requests", "batches", "recovery")
