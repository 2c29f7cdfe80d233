"""Inputs on which a target once failed, in a folder for each target. A file's name says what it holds."""

from pathlib import Path


def findings(target):
    return sorted(Path(__file__).parent.glob(f"{target}/*"))
