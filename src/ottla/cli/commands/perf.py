"""`ottla perf`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from ottla.cli.output import json_option, note, print_json, print_table, say
from ottla.cli.progress import progress_bar
from ottla.cli.records.options import acks_option, compression_option, producer_options
from ottla.cli.target import Target, connects
from ottla.cli.values import SIZE
from ottla.operations.quantities import counted, format_size

if TYPE_CHECKING:
    from ottla.cli.records.measuring import Measurement

_DEFAULT_RECORDS, _DEFAULT_TOTAL_BYTES = 500_000, 100 << 20
_MAX_SIZE_BYTES = 32 << 20
_BUSY_SHARE = 0.85


@click.command()
@click.option(
    "-n", "--records", type=click.IntRange(1), metavar="N", help="How many to send.  [default: 500000, or 100 MiB]"
)
@click.option("-s", "--size", type=SIZE, default="100", show_default=True, help="Of each value, which is random.")
@click.option("-p", "--partitions", type=click.IntRange(1, 10_000), default=6, metavar="N", help="[default: 6]")
@click.option("-r", "--replication-factor", type=click.IntRange(1, 32767), metavar="N", help="[default: the broker's]")
@acks_option
@compression_option
@click.option(
    "--latency-records",
    type=click.IntRange(1, 1_000_000),
    metavar="N",
    help="How many to time from producer to consumer.  [default: 2000, or --records if fewer]",
)
@click.option("--rate", type=click.IntRange(1), default=500, metavar="N", help="Of those, a second.  [default: 500]")
@json_option
@connects
def perf(
    target: Target,
    records: int | None,
    size: int,
    partitions: int,
    replication_factor: int | None,
    acks: str | None,
    compression: str | None,
    latency_records: int | None,
    rate: int,
    as_json: bool,
) -> None:
    """Measure a cluster's throughput and latency, on a temporary topic.

    It produces at full speed, consumes all of that, and then times records from producer to consumer at a set rate.

    \b
    Examples:
      ottla perf
      ottla perf --size 10KiB --replication-factor 3 --acks 1 --json
    """
    from msgspec.structs import asdict

    from ottla.cli.records.measuring import Trial, Workload, temporary_topic
    from ottla.cli.records.sending import sending_options
    from ottla.cli.stopping import run_terminable, terminable

    if size > _MAX_SIZE_BYTES:
        raise click.BadParameter(f"it is over {format_size(_MAX_SIZE_BYTES)}.", param_hint="--size")
    records = records or min(_DEFAULT_RECORDS, _DEFAULT_TOTAL_BYTES // max(size, 1))
    workload = Workload(records, size, latency_records or min(records, 2000), rate)
    sending = sending_options(target, producer_options(compression, acks), size)
    with terminable(), temporary_topic(target, partitions, replication_factor, size) as topic:
        with progress_bar("Measuring", 1) as report:
            trial = Trial(topic, workload, sending, target.options(), lambda done, phase: report(done, detail=phase))
            found = run_terminable(trial.run())
        if as_json:
            shape = {"size_bytes": size, "partitions": topic.partitions, "replication_factor": topic.replication_factor}
            print_json(shape | asdict(found))
        else:
            replicas = counted(topic.replication_factor, "replica")
            say(f"Records of {format_size(size)}, on {counted(topic.partitions, 'partition')} of {replicas}.")
            _print(found)


def _print(found: Measurement) -> None:
    phases = {"produce": found.produce, "consume": found.consume, "end-to-end": found.end_to_end}
    rows = []
    for name, phase in phases.items():
        one = phase.latency
        times = (
            [f"{ms:.1f}" for ms in (one.p50_ms, one.p95_ms, one.p99_ms, one.p999_ms, one.max_ms)] if one else [""] * 5
        )
        rates = f"{phase.records_per_second:.0f}", f"{phase.bytes_per_second / 2**20:.1f}"
        rows.append((name, phase.records, *rates, *times))
    print_table(
        ("PHASE", ">RECORDS", ">RECORDS/S", ">MIB/S", ">P50-MS", ">P95-MS", ">P99-MS", ">P99.9-MS", ">MAX-MS"), rows
    )
    if busy := [name for name, phase in phases.items() if phase.client_cpu_share >= _BUSY_SHARE]:
        note(f"This process was the limit for {' and '.join(busy)}. Run several at once to find the cluster's.")
