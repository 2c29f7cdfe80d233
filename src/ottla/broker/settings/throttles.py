"""The table of the broker settings that no file holds: they are set only while the cluster runs."""

from typing import Annotated

import msgspec

from ottla.broker.settings.facts import LONG_MAX, Facts, Kind, Support


class ThrottleRates(msgspec.Struct, frozen=True, kw_only=True):
    """An attribute's name is Kafka's key, with underscores for dots."""

    leader_replication_throttled_rate: Annotated[
        int, Facts(Kind.LONG, "The bytes a second that a broker sends from its throttled replicas.", low=0)
    ] = LONG_MAX
    follower_replication_throttled_rate: Annotated[
        int, Facts(Kind.LONG, "The bytes a second that a broker fetches for its throttled replicas.", low=0)
    ] = LONG_MAX
    replica_alter_log_dirs_io_max_bytes_per_second: Annotated[
        int,
        Facts(
            Kind.LONG,
            "The bytes a second at which replicas move between a broker's folders.",
            low=0,
            support=Support.STORED,
            missing_feature="moves between folders",
        ),
    ] = LONG_MAX
