"""Bugs in the consumer."""

import functools

from ottla.client.consumer.cursor import _Sieve
from ottla.client.consumer.handout import Handout
from ottla.protocol.batch import CONTROL
from tests.simulation.breaks import replacing

_break = functools.partial(replacing, workloads=("Consumers",))

# The record whose handler failed is committed on the way out.
commit_of_unfinished_records = _break(Handout, "put_back", lambda *_: None, ("skipped",), ("reset",))

unsifted_aborts = _break(
    _Sieve, "passes", lambda _, header, batch: not header.attributes & CONTROL, ("aborted read",), ("reset",)
)
