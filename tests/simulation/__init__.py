"""The deterministic simulator: real brokers and clients on a Host that replays exactly from a seed.

docs/simulator.md says how to run it and how to add to it.
"""
