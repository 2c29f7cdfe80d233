"""The four kinds of part that plug into a run. Each lives in a file of its folder, and is found there."""

import functools
import importlib
import pkgutil
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from random import Random
from typing import NamedTuple


class Workload:
    """Clients, and the promises made to them. An exception in any step fails the run."""

    chance = 1.0  # Of being drawn. A seed draws again until it has some workload.
    is_extra = False  # It needs the topic of `Records`, and so runs only beside that.

    def __init__(self, world):
        self.world = world
        self.random = world.random_for(type(self).__name__)

    @staticmethod
    def settings(random: Random) -> dict[str, object]:
        """Broker settings to add to the plan's."""
        return {}

    def patch(self) -> AbstractContextManager:
        """Held for the whole run, to begin from a state that would take too long to reach."""
        return nullcontext()

    async def prepare(self):
        """Before any fault. It must bring about every topic that it needs, internal ones too: the budget reads them."""

    async def run(self):
        """Beside the faults. It returns soon after `world.is_stormy` turns false."""

    async def verify(self):
        """Once the cluster has recovered."""


class Check:
    """An invariant on the brokers' insides, which holds whatever the workload. It calls `world.fail`."""

    def __init__(self, world):
        self.world = world

    def on_high_watermark(self, machine, partition, before, records):
        """A replica's has moved from `before`, over these records by offset. The ledger has taken them."""

    def on_commit(self):
        """`world.image` is new."""

    def on_log(self, record):
        """A broker has logged something."""

    def at_end(self):
        """The workloads are verified, and every replica has caught up."""


class Fault(NamedTuple):
    inject: Callable  # Async, of the world and a Random. It undoes what it did before it returns.
    weight: float


def fault(weight: float = 1) -> Callable[[Callable], Fault]:
    return lambda inject: Fault(inject, weight)


class Break(NamedTuple):
    """A bug put into the product on purpose, to show that the simulator finds it."""

    patch: Callable[[], AbstractContextManager]
    caught_as: tuple[str, ...]  # The kinds of violation that it may lead to.
    faults: tuple[str, ...] = ()  # The only ones to inject, so that few seeds are needed. By default, the seed's own.
    workloads: tuple[str, ...] = ()  # Likewise.
    checks: tuple[str, ...] | None = None  # Leaving some out shows that a workload notices by itself.
    brokers: int | None = None  # In place of what the seed draws, like the next.
    settings: dict[str, object] = {}


@functools.cache
def find(kind: type) -> dict[str, object]:
    """By name: the subclasses of Workload or Check, or the instances of Fault or Break."""
    package, found = importlib.import_module(f"{__package__}.{kind.__name__.lower()}s"), {}
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        for name, value in vars(importlib.import_module(module.name)).items():
            if isinstance(value, kind) or (isinstance(value, type) and kind in value.__mro__[1:]):
                assert found.setdefault(name, value) is value, f"two parts are called {name}"
    return dict(sorted(found.items()))
