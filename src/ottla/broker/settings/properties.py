"""Reads a `server.properties` file, as people and their editors save it, into entries."""

import codecs
import re
from pathlib import Path

from ottla.broker.settings.entry import Entry, SettingsError, shown

_MAX_FILE_BYTES = 1024 * 1024


def read_properties(file: Path, warnings: list[str]) -> list[Entry]:
    import javaproperties  # 35 ms, which a broker without a file should not pay.

    lines, guessed = _decode_lines(file, _read(file))
    entries = []
    line = 1
    try:
        for element in javaproperties.parse("".join(_trimmed(text) + "\n" for text in lines)):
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


def _read(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            data = stream.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise SettingsError(
            f"cannot read {file}: {error.strerror}. Check the path, or leave it out to start with the defaults."
        ) from None
    if len(data) > _MAX_FILE_BYTES:
        raise _not_properties(file, "it is larger than 1 MiB")
    return data


def _not_properties(file: Path, cause: str) -> SettingsError:
    return SettingsError(f"cannot read {file}: {cause}. Pass a properties file saved as UTF-8.")


def _decode_lines(file: Path, data: bytes) -> tuple[list[str], dict[int, str]]:
    """The lines, and by line number the encoding of those for which it had to be guessed.

    Decoding comes before parsing because the second byte of a GBK character can be a backslash.
    """
    if encoding := _wide_encoding(data):
        try:
            data = data.decode(encoding).encode()
        except UnicodeError:
            raise _not_properties(file, "it is not text, or it is cut short") from None
    if b"\0" in data:
        raise _not_properties(file, "it is not text")

    lines = data.removeprefix(codecs.BOM_UTF8).splitlines()
    legacy = b"\n".join(line for line in lines if not _decodes(line, "utf-8"))
    is_gbk = _looks_like_gbk(legacy)
    decoded, guessed = [], {}
    for number, line in enumerate(lines, 1):
        if is_gbk and not line.isascii() and not _is_surely_utf8(line) and _decodes(line, "gb18030"):
            encoding, guessed[number] = "gb18030", "GBK"
        elif _decodes(line, "utf-8"):
            encoding = "utf-8"
        else:
            encoding, guessed[number] = "latin-1", "Latin-1"
        decoded.append(line.decode(encoding))
    return decoded, guessed


def _wide_encoding(data: bytes) -> str | None:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # Without a mark, UTF-16 shows as ASCII characters with a zero byte each.
    if re.match(rb"([\t-~]\0){2}", data):
        return "utf-16-le"
    if re.match(rb"(\0[\t-~]){2}", data):
        return "utf-16-be"
    return None


def _decodes(data: bytes, encoding: str) -> bool:
    try:
        data.decode(encoding)
    except UnicodeError:
        return False
    return True


def _looks_like_gbk(legacy: bytes) -> bool:
    # An accented Latin-1 letter and the letter after it also make a GBK character, so lone accents do not count.
    without_accents = re.sub(rb"(?<=[A-Za-z])[\xc0-\xff](?![\x80-\xff])", b"", legacy)
    return not without_accents.isascii() and _decodes(legacy, "gb18030")


def _is_surely_utf8(line: bytes) -> bool:
    # Some GBK words happen to be valid two-byte UTF-8. Longer sequences are hardly ever an accident.
    return _decodes(line, "utf-8") and max(line) >= 0xE0


def _trimmed(line: str) -> str:
    """Without what an editor does not show. A space after a final backslash would cancel the continuation."""
    return line.replace("\ufeff", "").replace("\u200b", "").replace("\xa0", " ").strip()


def _guess_warning(entry: Entry, encoding: str) -> str:
    # Only a path is worth showing: other values may be passwords.
    result = f", which gives {shown(entry.value)}" if entry.key in ("log.dirs", "log.dir") else ""
    return f"{shown(entry.key)} was read as {encoding}{result}. If that is wrong, save the file as UTF-8."
