"""Writes generated tables into a page of the docs."""

from collections.abc import Iterable, Mapping


def with_tables(page: str, tables: Mapping[str, str]) -> str:
    """The page with new text between each `<!-- generated: NAME -->` and the next `<!-- end -->`."""
    for name, text in tables.items():
        before, start, rest = page.partition(f"<!-- generated: {name} -->\n")
        _, end, after = rest.partition("<!-- end -->")
        if not end:
            raise ValueError(f"the page has no place for the table {name!r}")
        page = f"{before}{start}{text}{end}{after}"
    return page


def table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, ("---",) * len(header), *rows))
