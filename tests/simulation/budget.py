"""Which faults the settings promise to survive. This is the only place that says so.

Without limit: kills, pauses, clean restarts, cut links, resets, slow and full disks, and any failure of the store
but the loss of its data. With flush.messages=1, power cuts too.

Any other power cut, and any empty disk, may cost a broker records that it had vouched for. A committed record is on
min.insync.replicas brokers, so one fewer than that may be in this state at a time. A broker leaves it by being back
in the ISR of each of its partitions.

Never: an unclean election, or a reassignment that leaves fewer copies than were counted on.
"""

import contextlib


class Budget:
    def __init__(self, world):
        self._world = world
        self._at_risk = []  # Machines that are about to lose data.
        self._short = {}  # Those that may have, and have not caught up since.

    @property
    def is_power_cut_harmless(self):
        return self._world.plan.settings["log_flush_interval_messages"] == 1

    @property
    def copies(self):
        """The fewest that a committed record has: in any partition, or in one that is yet to get the defaults."""
        world, settings = self._world, self._world.plan.settings
        minimums = [world.image.policy(topic).min_isr(state) for topic, _, state in world.partitions()]
        return min(settings["min_insync_replicas"], settings["default_replication_factor"], *minimums)

    def may_lose_data(self, machine):
        self._short = {other: None for other in self._short if not self._has_caught_up(other)}
        return len({machine, *self._at_risk, *self._short}) < self.copies

    @contextlib.contextmanager
    def losing_data(self, machine):
        """Around a fault that ends with the machine's broker dead."""
        assert self.may_lose_data(machine)
        self._at_risk.append(machine)
        yield
        self._at_risk.remove(machine)
        self._short[machine] = None

    def _has_caught_up(self, machine):
        states = [state for _, _, state in self._world.partitions() if machine.broker_id in state.replicas]
        return machine.is_registered and all(machine.broker_id in state.isr for state in states)
