"""`ottla demo`."""

import click

from ottla.cli.platforms import refuse_windows


@click.command()
@click.option(
    "--port",
    type=click.IntRange(1, 65533),
    metavar="N",
    help="The brokers listen on N, N+1 and N+2.  [default: 9092, or free ones]",
)
@click.option(
    "--console-port", type=click.IntRange(0, 65535), metavar="N", help="0 is any.  [default: 9000, or a free one]"
)
def demo(port: int | None, console_port: int | None) -> None:
    """Try a temporary cluster, with the console and a shop's traffic.

    It runs three brokers until Ctrl-C, and then deletes their data. The shop has orders that time out, transactions,
    groups that fall behind and catch up, and dead letters.

    \b
    Examples:
      ottla demo
      ottla demo --port 19092 --console-port 19000
    """
    refuse_windows()
    from ottla.cli.demo.stage import run_demo

    run_demo(port, console_port)
