"""What a test cluster raises."""

from ottla.errors import OttlaError


class ClusterError(OttlaError):
    """A test asked for something that its cluster cannot do, or one of the brokers failed."""
