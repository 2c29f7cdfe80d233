"""Brokers on other machines: `--hosts FILE`, carried out over ssh."""
