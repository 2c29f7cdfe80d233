"""The error of an operation that the cluster's state does not allow."""

from ottla.errors import OttlaError


class OperationError(OttlaError):
    pass
