"""The flags that name a cluster, old and new."""

import os

from ottla.cli.scripts.client_properties import file_properties
from ottla.cli.scripts.flags import BadFlags, Flag, Given
from ottla.cli.target import Target

CLUSTER_FLAGS = (
    Flag("bootstrap-server", "Brokers to ask, with commas.", "HOST:PORT"),
    Flag("broker-list", "An older name of --bootstrap-server.", "HOST:PORT"),
    Flag("zookeeper", "Find the brokers in this ZooKeeper, in place of --bootstrap-server.", "HOST:PORT[/PATH]"),
    Flag("command-config", "A client properties file.", "FILE"),
)


def target_of(given: Given, *older_config_flags: str, timeout_ms: int | None = None) -> Target:
    """`older_config_flags` are the script's other names for --command-config, such as "consumer.config".

    No broker is assumed: one is named by a flag, by the properties file, or else by OTTLA_BOOTSTRAP_SERVERS.
    """
    config_flag = given.one_of("command-config", *older_config_flags)
    target = Target(None, given.value(config_flag) if config_flag else None, timeout_ms)
    in_file = file_properties(target.config_file or None)
    if flag := next(iter(given.among("bootstrap-server", "broker-list", "zookeeper")), None):
        if not (address := given.required(flag).strip()):
            raise BadFlags(f"--{flag} is empty. Write it like localhost:{2181 if flag == 'zookeeper' else 9092}.")
        if flag == "zookeeper":
            from ottla.cli.scripts.zookeeper import find_brokers

            address = find_brokers(address, in_file.get("security.protocol") or "PLAINTEXT", timeout_ms)
        return target._replace(servers=address)
    if in_file.get("bootstrap.servers"):
        return target
    if servers := os.environ.get("OTTLA_BOOTSTRAP_SERVERS"):
        return target._replace(servers=servers)
    raise BadFlags("--bootstrap-server must be specified")
