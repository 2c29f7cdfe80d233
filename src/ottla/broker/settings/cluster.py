"""Checks that the settings which make a broker part of a cluster fit together."""

from collections.abc import Mapping

from ottla.broker.settings.broker import Settings
from ottla.broker.settings.listeners import Listener
from ottla.textfiles.entry import Entry


def check_cluster_settings(settings: Settings, entries: Mapping[str, Entry]) -> None:
    _check_fetch_wait(settings, entries)
    if settings.zookeeper_connect is None:
        return
    if settings.metadata_store_path is not None:
        raise entries["metadata.store.path"].error(
            "zookeeper.connect is set too, and a cluster keeps its metadata in one place", "Remove one of them"
        )
    _check_advertised(settings, entries)


def _check_fetch_wait(settings: Settings, entries: Mapping[str, Entry]) -> None:
    """An idle follower is silent for one whole wait, which must not look like lagging or like a lost connection."""
    wait_ms = settings.replica_fetch_wait_max_ms
    for key, limit_ms in (
        ("replica.lag.time.max.ms", settings.replica_lag_time_max_ms),
        ("replica.socket.timeout.ms", settings.replica_socket_timeout_ms),
    ):
        if wait_ms >= limit_ms:
            entry = entries.get("replica.fetch.wait.max.ms") or entries[key]
            raise entry.error(
                f"replica.fetch.wait.max.ms ({wait_ms}) is not below {key} ({limit_ms})", "Change one of them"
            )


def _check_advertised(settings: Settings, entries: Mapping[str, Entry]) -> None:
    """On one machine, the address that a client dialled reaches every broker. Across machines it reaches only one."""
    advertised = {listener.name: listener for listener in settings.advertised_listeners}
    for bound in settings.listeners:
        if advertised.get(bound.name, bound).is_wildcard:
            raise entries["advertised.listeners" if bound.name in advertised else "listeners"].error(
                f"with zookeeper.connect, other machines need an address for the listener {bound.name}",
                "Name one that they can reach, as in "
                f"advertised.listeners={Listener(bound.name, 'this-host.example.com', bound.port)}",
            )
