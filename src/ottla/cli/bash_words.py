"""Completion for bash, which cuts `-b kafka1:9092` and `--topic=orders` into words at the colon and the equals sign."""

import re

from click.shell_completion import BashComplete


class WholeWords(BashComplete):
    def get_completion_args(self) -> tuple[list[str], str]:
        words, typed = super().get_completion_args()
        joined = re.sub(r"\0([:=]+)\0", r"\1", "\0".join(words)).removesuffix("\0=")
        return joined.split("\0") if words else [], typed
