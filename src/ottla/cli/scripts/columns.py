"""Tables as Kafka's tools lay them out: flush left, a space between columns, and each at least so wide."""

from collections.abc import Iterable, Mapping, Sequence

from ottla.cli.output import say, visible


def print_columns(widths: Mapping[str, int], rows: Iterable[Mapping[str, object]]) -> None:
    """`widths` has the titles to show, in order. None and empty cells show as a dash."""
    lines: list[Sequence[str]] = [list(widths), *([_cell(row[title]) for title in widths] for row in rows)]
    fitted = [max(least, *(len(line[index]) for line in lines)) for index, least in enumerate(widths.values())]
    for line in lines:
        say(" ".join(map(str.ljust, line, fitted)).rstrip())


def _cell(value: object) -> str:
    return "-" if value is None or value == "" else visible(str(value))
