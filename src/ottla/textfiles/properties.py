"""Reads a Java properties file, as people and their editors save it, into entries."""

from pathlib import Path

from ottla.textfiles.entry import Entry, SettingsError, shown
from ottla.textfiles.lines import read_lines


def read_properties(file: Path, warnings: list[str]) -> list[Entry]:
    import javaproperties  # 35 ms, which a program without a file should not pay.

    lines, guessed = read_lines(file, "a properties file")
    entries = []
    line = 1
    try:
        for element in javaproperties.parse("".join(text + "\n" for text in lines)):
            span = range(line, line + element.source.count("\n"))
            if isinstance(element, javaproperties.KeyValue):
                entry = Entry(element.key.strip(), element.value.strip(), f"{file}, line {line}")
                entries.append(entry)
                if encoding := next((guessed[number] for number in span if number in guessed), None):
                    warnings.append(entry.locate(_guess_warning(entry, encoding)))
            line = span.stop
    except javaproperties.InvalidUEscapeError:
        raise SettingsError(
            f"{file}, line {line}: \\u is not followed by four hexadecimal digits. "
            "A backslash starts an escape: write / in a path, or double the backslash."
        ) from None
    if not entries:
        warnings.append(f"{file} holds no settings, so the defaults apply.")
    return entries


def _guess_warning(entry: Entry, encoding: str) -> str:
    # Only a path is worth showing: other values may be passwords.
    result = f", which gives {shown(entry.value)}" if entry.key in ("log.dirs", "log.dir") else ""
    return f"{shown(entry.key)} was read as {encoding}{result}. If that is wrong, save the file as UTF-8."
