"""Reads the files that people save, in whatever way their editors saved them."""
