"""`ottla metadata`."""

from pathlib import Path

import click

from ottla.cli.platforms import refuse_windows


@click.group()
def metadata() -> None:
    """Work on a cluster's metadata store."""


@metadata.command()
@click.option(
    "--data-dir", required=True, metavar="DIR", type=click.Path(path_type=Path), help="The folder with metadata.db."
)
@click.option("--zookeeper", required=True, metavar="CONNECT", help="Where to move it, as for zookeeper.connect.")
@click.option(
    "--timeout-ms", type=click.IntRange(1), default=6000, metavar="N", show_default=True, help="To reach ZooKeeper."
)
@click.option(
    "--settings",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="A broker's file, for a ZooKeeper that needs a password or TLS.",
)
def migrate(data_dir: Path, zookeeper: str, timeout_ms: int, settings: Path | None) -> None:
    """Move a stopped cluster's metadata from SQLite to ZooKeeper.

    Records stay where they are. If the command is interrupted, run it again.

    \b
    Example:
      ottla metadata migrate --data-dir ottla-data --zookeeper zk1,zk2,zk3/ottla-cluster
    """
    refuse_windows("this command")
    import asyncio

    from ottla.broker.choose_store import zookeeper_protection
    from ottla.broker.settings import load_settings
    from ottla.metadata.stores import migration
    from ottla.metadata.stores.sqlite import FILE_NAME
    from ottla.metadata.stores.sqlite.retirement import RETIRED_SUFFIX
    from ottla.metadata.stores.zookeeper import parse_connect

    path = str(data_dir / FILE_NAME)
    connect = parse_connect(zookeeper)
    protection = zookeeper_protection(load_settings(settings)[0])
    image = asyncio.run(migration.migrate(path, connect, timeout_ms, protection))
    click.echo(
        f"Moved cluster {image.cluster_id} to ZooKeeper at revision {image.revision}.\n"
        f"The old store is now {path}{RETIRED_SUFFIX}.\n\n"
        "Put this in each broker's settings, and start it with `ottla serve FILE`:\n\n"
        f"  zookeeper.connect={connect}\n"
        f"  min.insync.replicas={image.default_policy.min_insync_replicas}\n\n"
        f"Each keeps its broker.id ({', '.join(map(str, sorted(image.brokers)))}) and its log.dirs, and needs "
        "listeners that the others can reach.\n"
        "Unlike `ottla cluster up`, `ottla serve` gives new topics one replica unless default.replication.factor "
        "is set."
    )
