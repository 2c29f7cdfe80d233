"""`ottla scheduler`."""

import click

from ottla.cli.target import Target, connects
from ottla.cli.values import DURATION


@click.command()
@click.option(
    "--session-timeout",
    type=DURATION,
    default="6s",
    show_default=True,
    help="How long the others wait before they take over from one that has died.",
)
@click.option(
    "--create-topics/--no-create-topics",
    default=True,
    show_default=True,
    help="Whether a broker that is set to do so creates a missing topic when a record is due for it.",
)
@connects
def scheduler(target: Target, session_timeout: int, create_topics: bool) -> None:
    """Deliver delayed records, on Apache Kafka.

    An Ottla broker runs this by itself. Several share the work, and take over from each other.

    \b
    Examples:
      ottla scheduler -b kafka1:9092,kafka2:9092
      ottla scheduler --command-config scheduler.properties --no-create-topics
    """
    import asyncio
    import logging

    from ottla.apps.delays.scheduler import Scheduler
    from ottla.cli.services import log_to
    from ottla.cli.stopping import stop_on_signal
    from ottla.host.loop import fastest_loop

    if not 100 <= session_timeout < 2**31:
        raise click.BadParameter("it must be from 100ms to 24d.", param_hint="--session-timeout")
    target.reach()
    log_to(logging.StreamHandler())

    async def schedule() -> None:
        stop = stop_on_signal()
        logging.info("the scheduler is watching for topics named ottla.delayed.*")
        await Scheduler(target.options(), session_timeout_ms=session_timeout, creates_targets=create_topics).run(stop)

    with asyncio.Runner(loop_factory=fastest_loop) as runner:
        runner.run(schedule())
