"""The Host record, and the one that stands for the real machine."""

from random import Random, SystemRandom

import msgspec

from ottla.host.clock import Clock
from ottla.host.disk import Disk, SystemDisk
from ottla.host.network import Network, SystemNetwork
from ottla.host.workers import ThreadWorkers, Workers


class Host(msgspec.Struct, frozen=True):
    clock: Clock
    random: Random
    network: Network
    disk: Disk
    workers: Workers


def system_host() -> Host:
    """Call this on the event loop that will use it, and close its workers afterwards."""
    return Host(Clock(), SystemRandom(), SystemNetwork(), SystemDisk(), ThreadWorkers())
