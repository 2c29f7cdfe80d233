"""One module for each subcommand of `ottla`, which it defines under its own name (less a final underscore).

`ottla --help` imports them all, so each imports what it needs only when it runs.
"""
