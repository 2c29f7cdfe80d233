"""The part of the table of broker settings that bounds what clients can take."""

from typing import Annotated

from ottla.broker.settings.facts import MIB, MINUTE_MS, Facts, Kind
from ottla.broker.settings.security import SecuritySettings
from ottla.textfiles.entry import Entry, shown


class LimitSettings(SecuritySettings, frozen=True, kw_only=True):
    socket_request_max_bytes: Annotated[
        int, Facts(Kind.INT, "The largest request. A larger one closes its connection.", low=1)
    ] = 100 * MIB
    sasl_server_max_receive_size: Annotated[
        int, Facts(Kind.INT, "The largest request before a SASL login has succeeded.", low=1)
    ] = 512 * 1024
    socket_request_max_elements: Annotated[
        int, Facts(Kind.INT, "The most items in a request, past 3 for each partition. Ottla's own setting.", low=1)
    ] = 25_000
    queued_max_request_bytes: Annotated[
        int,
        Facts(Kind.LONG, "The memory for all arriving requests. Beyond it, they wait. -1 is no limit.", low=1, also=-1),
    ] = 128 * MIB
    queued_max_response_bytes: Annotated[
        int,
        Facts(Kind.LONG, "The memory for all unread responses. -1 is no limit. Ottla's own setting.", low=1, also=-1),
    ] = 128 * MIB
    queued_max_stall_ms: Annotated[
        int,
        Facts(Kind.INT, "While either is short, how long a client may sit on its part. Ottla's own setting.", low=1),
    ] = 2000
    max_connections: Annotated[int, Facts(Kind.INT, "The most connections open at one time.", low=0)] = 50_000
    max_connections_per_ip: Annotated[int, Facts(Kind.INT, "The most connections from one address.", low=0)] = 20_000
    max_connections_per_ip_overrides: Annotated[
        str, Facts(Kind.STRING, "Other limits for some addresses or names, as in `10.0.0.7:200,gateway:5000`.")
    ] = ""
    connections_max_idle_ms: Annotated[
        int, Facts(Kind.LONG, "A connection that is idle for this long is closed. -1 means never.", low=1, also=-1)
    ] = 10 * MINUTE_MS
    connections_max_handshake_ms: Annotated[
        int, Facts(Kind.INT, "The time for a new connection's TLS handshake and login. Ottla's own setting.", low=1)
    ] = 30_000
    max_partitions: Annotated[
        int, Facts(Kind.INT, "The most partitions in the cluster, internal topics aside. Ottla's own setting.", low=0)
    ] = 100_000
    max_producers_per_partition: Annotated[
        int, Facts(Kind.INT, "The most producer ids that a partition remembers. Ottla's own setting.", low=1)
    ] = 100_000
    max_groups: Annotated[
        int, Facts(Kind.INT, "A broker that coordinates this many groups takes no new one. Ottla's own setting.", low=1)
    ] = 100_000
    max_transactional_ids: Annotated[
        int, Facts(Kind.INT, "A broker that has this many transactional ids takes no more. Ottla's own setting.", low=1)
    ] = 500_000
    max_decompressed_batch_bytes: Annotated[
        int, Facts(Kind.INT, "A compressed batch that inflates past this is refused. Ottla's own setting.", low=1)
    ] = 64 * MIB
    quota_window_num: Annotated[
        int, Facts(Kind.INT, "How many windows a client's rate is measured over.", low=1, high=1000)
    ] = 11
    quota_window_size_seconds: Annotated[int, Facts(Kind.INT, "The length of each of those windows.", low=1)] = 1


def connection_overrides(entry: Entry) -> dict[str, int]:
    """`max.connections.per.ip.overrides`, by address or name. An IPv6 address may stand in brackets."""
    limits = {}
    for item in entry.items():
        host, _, count = (part.strip() for part in item.rpartition(":"))
        host = host.removeprefix("[").removesuffix("]")
        is_host = bool(host) and all(one.isalnum() or one in ".:-_%" for one in host)
        if not (is_host and count.isascii() and count.isdecimal() and len(count) <= 10):
            raise entry.error(f"{shown(item)} is not HOST:COUNT", "Write it as in 10.0.0.7:200,gateway:5000")
        limits[host] = int(count)
    return limits
