"""The rules by which a partition has one owner in a consumer group (KIP-848), each taken out in turn."""

import functools
from collections import Counter

from msgspec.structs import replace

from ottla.groups.consumer import fencing, membership, reconciling
from ottla.replication.journal import Journal
from tests.simulation.breaks import replacing

_break = functools.partial(replacing, faults=("reset",), workloads=("Groups",))


def _ignore_holders(group, *arguments, next_standing=reconciling._next_standing):
    return next_standing(replace(group, holders=Counter()), *arguments)


assigned_while_held = _break(reconciling, "_next_standing", _ignore_holders, ("owned twice",))

# The coordinator's own records stay consistent, so only the members can tell.
revocation_not_awaited = _break(reconciling, "_may_own", lambda *_: False, ("owned twice",))

stale_commits = _break(fencing, "admit_commit", lambda *_: None, ("stale commit",))

early_assignment = _break(Journal, "is_committed", True, ("false assignment",))


def _never_expire(state, now, group):
    group.wake_at_ms = now.monotonic_ms + 1000
    yield from ()


dead_members_stay = _break(membership, "expire", _never_expire, ("unowned",))
