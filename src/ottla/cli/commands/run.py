"""`ottla run`."""

import click

from ottla.cli.target import not_empty


@click.command()
@click.argument("name", metavar="MODULE:APP")
@click.option("-p", "--processes", type=click.IntRange(1, 1024), default=1, metavar="N", help="Workers.  [default: 1]")
@click.option(
    "-b",
    "--bootstrap-server",
    callback=not_empty,
    metavar="HOST:PORT",
    help="Brokers to use in place of the app's own.",
)
@click.option("--supervised", is_flag=True, hidden=True, help="Stop when standard input closes.")
def run(name: str, processes: int, bootstrap_server: str | None, supervised: bool) -> None:
    """Run an App's listeners until Ctrl-C or SIGTERM, and drain them.

    MODULE is looked for in the current folder too, or is a file's path. APP is `app` by default. With several
    processes, one that is killed is started again, and one that fails stops the rest.

    \b
    Examples:
      ottla run shop:app
      ottla run shop.billing:app --processes 4
      ottla run workers/mail.py -b kafka1:9092
    """
    from ottla.cli.running.loading import load_app
    from ottla.cli.running.workers import run_here, supervise

    app = load_app(name)
    if bootstrap_server is not None:
        app.bootstrap_servers = bootstrap_server
    if processes == 1:
        run_here(app, is_supervised=supervised)
    else:
        supervise(app, processes, [*(["-b", bootstrap_server] if bootstrap_server else []), "--", name])
