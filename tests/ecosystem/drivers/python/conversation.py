"""Speaks the protocol of driver.py on standard input and output."""

import os
import sys


def say(*words):
    """In one write, so that the lines of several threads or processes do not mix."""
    os.write(1, f"{' '.join(map(str, words))}\n".encode())


def hold(answer):
    """`answer` takes an action and its words, and returns words or None."""
    for line in sys.stdin:
        try:
            say("ok", *answer(*line.split()) or ())
        except Exception as error:
            say("error", repr(error))
