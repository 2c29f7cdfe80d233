"""Reads a small text file into lines, whatever its encoding, byte order mark and line ends."""

import codecs
import re
from pathlib import Path

from ottla.textfiles.entry import SettingsError


def read_lines(file: Path, kind: str, max_mebibytes: int = 1) -> tuple[list[str], dict[int, str]]:
    """The trimmed lines, and by line number the encoding of those for which it had to be guessed.

    `kind` says in an error what was expected, as in "a properties file".
    """
    lines, guessed = _decode_lines(file, kind, _read(file, kind, max_mebibytes))
    return [_trimmed(line) for line in lines], guessed


def _read(file: Path, kind: str, max_mebibytes: int) -> bytes:
    try:
        with file.open("rb") as stream:
            data = stream.read((max_mebibytes << 20) + 1)
    except OSError as error:
        raise SettingsError(f"cannot read {file}: {error.strerror}. Check the path.") from None
    if len(data) > max_mebibytes << 20:
        raise _refusal(file, kind, f"it is larger than {max_mebibytes} MiB")
    return data


def _refusal(file: Path, kind: str, cause: str) -> SettingsError:
    return SettingsError(f"cannot read {file}: {cause}. Pass {kind} saved as UTF-8.")


def _decode_lines(file: Path, kind: str, data: bytes) -> tuple[list[str], dict[int, str]]:
    """Decoding comes before any parsing, because the second byte of a GBK character can be a backslash."""
    if encoding := wide_encoding(data):
        try:
            data = data.decode(encoding).encode()
        except UnicodeError:
            raise _refusal(file, kind, "it is not text, or it is cut short") from None
    if b"\0" in data:
        raise _refusal(file, kind, "it is not text")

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


def wide_encoding(data: bytes) -> str | None:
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
