"""`ottla completion`."""

import click


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script with which a shell completes commands.

    It completes the names of topics and groups too, from the cluster that the line so far names.

    \b
    Examples:
      eval "$(ottla completion bash)"   # in ~/.bashrc
      eval "$(ottla completion zsh)"    # in ~/.zshrc
      ottla completion fish > ~/.config/fish/completions/ottla.fish
    """
    from click.shell_completion import get_completion_class

    writer = get_completion_class(shell)
    assert writer is not None
    click.echo(writer(context.find_root().command, {}, "ottla", "_OTTLA_COMPLETE").source())
