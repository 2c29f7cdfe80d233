"""`python -m ottla` is the `ottla` command."""

from ottla.cli import main

main(prog_name="ottla")
