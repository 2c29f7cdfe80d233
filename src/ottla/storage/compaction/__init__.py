"""Compaction: rewrites a log's older segments so that each key keeps only its latest record."""
