"""Writes the scripts into a folder, where a real Kafka's may already be."""

import os
import shlex
import sys
from pathlib import Path

from ottla.cli.scripts import script_names
from ottla.errors import OttlaError

_HEAD = b"#!/bin/sh\n# Written by `ottla scripts`, which will replace it.\n"


def write_scripts(folder: Path, *, force: bool = False) -> list[tuple[Path, Path | None]]:
    """Returns each script, and where the file that had its name is now. If one is in the way, none is written."""
    if folder.exists() and not folder.is_dir():
        raise OttlaError(f"{folder} is a file. Name a folder for the scripts.")
    paths = [folder / name for name in script_names()]
    foreign = [path for path in paths if os.path.lexists(path) and not _is_ours(path)]
    if foreign and not force:
        raise OttlaError(
            f"{folder} has {', '.join(path.name for path in foreign)}, which Ottla did not write. Nothing was "
            "changed. Choose another folder, or pass --force to rename what is there to NAME.orig."
        )
    folder.mkdir(parents=True, exist_ok=True)
    return [(path, _write(path, is_taken=path in foreign)) for path in paths]


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_HEAD)) == _HEAD


def _write(path: Path, *, is_taken: bool) -> Path | None:
    """By renaming, since a shell may be reading the old script."""
    unfinished = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with open(unfinished, "wb", opener=lambda name, flags: os.open(name, flags, 0o777)) as file:
            file.write(_text(path.name))
        kept = _set_aside(path) if is_taken else None
        unfinished.replace(path)
    except OSError as error:
        raise OttlaError(f"cannot write {path}: {error.strerror}. Mend that, or choose another folder.") from None
    finally:
        if unfinished.exists():
            unfinished.unlink()
    return kept


def _set_aside(path: Path) -> Path:
    kept = path.with_name(f"{path.name}.orig")
    while os.path.lexists(kept):
        kept = kept.with_name(f"{kept.name}.orig")
    return path.rename(kept)


def _text(name: str) -> bytes:
    """With -P, a module in the working folder cannot shadow one of ours."""
    return _HEAD + os.fsencode(
        f"python={shlex.quote(sys.executable)}\n"
        'if [ ! -x "$python" ]; then\n'
        "  printf 'Error: Ottla ran on %s, which is gone. Run `ottla scripts DIR` again.\\n' \"$python\" >&2\n"
        "  exit 1\n"
        "fi\n"
        f'exec "$python" -P -m ottla.cli.scripts {name} "$0" "$@"\n'
    )
