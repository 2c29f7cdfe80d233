"""A package, so that the broker which these tests share stops before others patch or measure the process."""
