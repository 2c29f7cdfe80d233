"""What commands print: lines and tables for people, JSON for scripts. No control character gets through raw."""

import time
from collections.abc import Iterable, Mapping, Sequence

import click

from ottla.operations.quantities import format_duration, format_size

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def visible(text: str) -> str:
    """With whatever a terminal would obey or hide spelled out, as in \\x1b and \\n."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(line: str = "") -> None:
    """One line of the result, on standard output."""
    click.echo(visible(line))


def note(line: str) -> None:
    """One line for the person, on standard error, where it stays out of pipes."""
    click.echo(visible(line), err=True)


def warn(errors: Iterable[object]) -> None:
    """Says why a result is incomplete, without a line for each of a thousand partitions."""
    lines = list(dict.fromkeys(map(str, errors)))
    for line in lines[:3]:
        note(f"Warning: {line}")
    if len(lines) > 3:
        note(f"Warning: and {len(lines) - 3} more.")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A line for each row, however wide, so that grep and awk work. A column whose title starts with > is flush right.

    None and empty cells show as a dash, and a tuple or list with commas.
    """
    lines = [[title.removeprefix(">") for title in header], *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]

    def laid_out(cells: list[str]) -> str:
        gaps = (" " * (width - _width(cell)) for cell, width in zip(cells, widths, strict=True))
        padded = zip(header, cells, gaps, strict=True)
        return "  ".join(gap + cell if title[:1] == ">" else cell + gap for title, cell, gap in padded).rstrip()

    click.echo("\n".join([click.style(laid_out(lines[0]), bold=True), *map(laid_out, lines[1:])]))


def print_facts(facts: Mapping[str, object]) -> None:
    """One thing's properties, a line each."""
    width = max(map(len, facts)) + 1
    for name, value in facts.items():
        click.echo(f"{name + ':':{width}} {_cell(value)}")


def size_cell(size_bytes: int | None) -> str | None:
    return None if size_bytes is None else format_size(size_bytes)


def duration_cell(seconds: float | None) -> str | None:
    return None if seconds is None else format_duration(seconds * 1000)


def age_cell(since_ms: int | None) -> str | None:
    return None if since_ms is None else duration_cell(max(time.time() - since_ms / 1000, 0))


def text_cell(data: bytes | None) -> str | None:
    return None if data is None else data.decode(errors="backslashreplace")


def cut_cell(text: str | None, width: int) -> str | None:
    return f"{text[: width - 3]}..." if text and len(text) > width else text


def _cell(value: object) -> str:
    if type(value) in (tuple, list):
        assert isinstance(value, Iterable)
        value = ",".join(map(str, value))
    elif isinstance(value, bool):
        value = "yes" if value else "no"
    return "-" if value is None or value == "" else visible(str(value))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def print_json(value: object) -> None:
    """Structs and named tuples become objects. It is all ASCII, so that it is safe on a terminal too."""
    import json

    click.echo(json.dumps(plain(value), indent=2))


def plain(value: object) -> object:
    """As JSON has it."""
    if fields := getattr(value, "__struct_fields__", None) or getattr(value, "_fields", None):
        return {name: plain(getattr(value, name)) for name in fields}
    if isinstance(value, Mapping):
        return {str(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    return str(value) if isinstance(value, Exception) else value
