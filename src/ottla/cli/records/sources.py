"""The files and the standard input that records come from, read as lines of bytes in bounded memory."""

import codecs
import contextlib
import io
import itertools
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, cast

from ottla.errors import OttlaError
from ottla.textfiles.lines import wide_encoding

MAX_LINE_BYTES = 256 << 20
_CHUNK_BYTES = 1 << 16
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE, codecs.BOM_UTF16_BE)


class BadInput(OttlaError):
    """Input that cannot be made into records."""


class Source(NamedTuple):
    name: str
    stream: io.BufferedIOBase
    start: int | None  # Where to go back to, if it can be read twice.

    def place(self, line_number: int) -> str:
        return f"{self.name}, line {line_number}" if line_number else self.name

    def refusal(self, line_number: int, cause: object) -> BadInput:
        return BadInput(f"{self.place(line_number)}: {cause}")

    def whole(self) -> bytes:
        self._rewind()
        if len(data := self.stream.read(MAX_LINE_BYTES + 1)) > MAX_LINE_BYTES:
            raise self.refusal(0, f"it is larger than {MAX_LINE_BYTES >> 20} MiB. Send it in parts.")
        return data

    def lines(self, *, ends_at_cr: bool = False) -> Iterator[tuple[int, bytes]]:
        """Numbered, each as soon as it is whole, without its end or a byte order mark. UTF-16 becomes UTF-8."""
        self._rewind()
        number, pieces, size = 0, [], 0
        try:
            for chunk in _as_utf8(iter(lambda: self.stream.read1(_CHUNK_BYTES), b"")):
                pieces.append(chunk)
                if (size := size + len(chunk)) > MAX_LINE_BYTES:
                    raise self.refusal(number + 1, f"it is longer than {MAX_LINE_BYTES >> 20} MiB. Check the file.")
                if b"\n" in chunk:
                    whole, end, rest = b"".join(pieces).rpartition(b"\n")
                    lines = _split(whole + end, ends_at_cr)
                    yield from enumerate(lines, number + 1)
                    number, pieces, size = number + len(lines), [rest], len(rest)
        except UnicodeError:
            cause = "it starts as UTF-16, but is damaged or cut short here or soon after. Save it again, as UTF-8."
            raise self.refusal(number + 1, cause) from None
        if rest := b"".join(pieces):
            has_only_cr = not number and rest.endswith(b"\r")  # As some spreadsheets save text on a Mac.
            yield from enumerate(_split(rest + b"\n", ends_at_cr or has_only_cr), number + 1)

    def _rewind(self) -> None:
        if self.start is not None:
            self.stream.seek(self.start)


def _split(text: bytes, ends_at_cr: bool) -> list[bytes]:
    return text.splitlines() if ends_at_cr else text.replace(b"\r\n", b"\n").split(b"\n")[:-1]


def _as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    first = b""
    for chunk in chunks:
        first += chunk
        if not any(mark.startswith(first) for mark in _MARKS):
            break
    if encoding := wide_encoding(first):
        yield from (text.encode() for text in codecs.iterdecode(itertools.chain([first], chunks), encoding))
    else:
        yield first.removeprefix(codecs.BOM_UTF8)
        yield from chunks


class Sources:
    """Opens each in its turn, as there may be more than a process can hold open. No name, or -, is standard input."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = list(names) or ["-"]
        self._copies: dict[int, Source] = {}
        self._closing = contextlib.ExitStack()

    def __enter__(self) -> "Sources":
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    @property
    def is_typed(self) -> bool:
        return "-" in self._names and sys.stdin is not None and sys.stdin.isatty()

    def __iter__(self) -> Iterator[Source]:
        return self._open(range(len(self._names)))

    def rereadable(self) -> Iterator[Source]:
        """Those that can be checked before they are sent. A name that cannot be read fails here, too."""
        return self._open(index for index in range(len(self._names)) if not self._is_stream(index))

    def spool(self) -> None:
        """Copies pipes to temporary files, after which everything can be read twice."""
        for index in filter(self._is_stream, range(len(self._names))):
            copy = self._closing.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            for source in self._open([index]):
                try:
                    shutil.copyfileobj(source.stream, copy)
                    copy.flush()
                except OSError as error:
                    cause = f"cannot copy it to {tempfile.gettempdir()}: {error.strerror}. Name a file, or set TMPDIR."
                    raise source.refusal(0, cause) from None
                self._copies[index] = Source(source.name, copy, 0)

    def _is_stream(self, index: int) -> bool:
        name = self._names[index]
        is_special = os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name))
        return index not in self._copies and (name in ("-", "/dev/stdin") or is_special)

    def _open(self, indexes: Iterable[int]) -> Iterator[Source]:
        for index in indexes:
            if index in self._copies:
                yield self._copies[index]
            elif (name := self._names[index]) == "-":
                stream = io.BytesIO() if sys.stdin is None else cast(io.BufferedIOBase, sys.stdin.buffer)
                yield Source("standard input", stream, None)
            else:
                try:
                    file = open(name, "rb")  # noqa: SIM115
                except OSError as error:
                    raise BadInput(f"cannot read {name}: {error.strerror}. Check the path.") from None
                with file:
                    yield Source(name, file, None)
