"""The rules of replication that Kafka learned by losing data, each taken out in turn."""

from unittest import mock

from ottla.metadata import brokers, elections, reports
from ottla.replication import fetching, leadership
from tests.simulation.parts import Break

_LOSS = ("diverged", "withdrawn", "unsafe replica", "no recovery")
_THREE_COPIES = {"default_replication_factor": 3, "min_insync_replicas": 2, "replica_lag_time_max_ms": 800}


def _break(module, name, replacement, faults, **settings):
    return Break(
        lambda: mock.patch.object(module, name, replacement),
        _LOSS,
        faults,
        workloads=("Records",),
        brokers=3,
        settings=_THREE_COPIES | settings,
    )


# A follower is never told where its log leaves the leader's (KIP-101).
epoch_truncation = _break(fetching, "find_divergence", lambda *_: None, ("isolate", "kill_again"))

# While an ISR change is in flight, the high watermark waits only for the old members, or only for the new (KIP-497).
isr_union = _break(leadership, "awaited_members", lambda isr, _: isr, ("ambush", "kill"))
isr_union_on_shrinking = _break(
    leadership,
    "awaited_members",
    lambda isr, proposal: proposal.isr if proposal else isr,
    ("isolate", "partition", "store_outage"),
)

# The store takes an ISR change from a leader that has been deposed.
fencing = _break(reports, "_is_valid", lambda *_: True, ("usurp", "elect"))

# A broker that has crashed is trusted to have kept what it held (KIP-966).
crash_distrust = _break(
    brokers,
    "distrust",
    lambda state, broker_id, policy: elections.with_isr(state, elections.without(state.isr, (broker_id,)), policy),
    ("empty_disk", "power_cut", "restart"),
    min_insync_replicas=3,
)
