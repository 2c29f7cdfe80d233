"""Gets a new password from a person, a pipe or a file. No message quotes it."""

import sys

from ottla.cli.exits import Failure
from ottla.textfiles.lines import wide_encoding

_MAX_BYTES = 4096


def read_password(user: str, file: str | None) -> str:
    """Call it outside an event loop, which would hold Ctrl-C back."""
    if file not in (None, "-"):
        with open(file, "rb") as stream:
            return _only_line(stream.read(_MAX_BYTES + 1), file)
    if sys.stdin is not None and sys.stdin.isatty():
        return _checked(_ask(user), "what was typed")
    return _only_line(sys.stdin.buffer.read(_MAX_BYTES + 1) if sys.stdin else b"", "standard input")


def _ask(user: str) -> str:
    from getpass import getpass

    try:
        if (password := getpass(f"New password for {user!r}: ")) != getpass("Once more: "):
            raise Failure("the two passwords differ. Nothing was changed.")
    except (EOFError, UnicodeError):
        raise Failure("no password was typed, or it is not text. Nothing was changed.") from None
    return password


def _only_line(data: bytes, source: str) -> str:
    if len(data) > _MAX_BYTES:
        raise Failure(f"{source} has more than {_MAX_BYTES} bytes. Give the password alone.")
    try:
        text = data.decode(wide_encoding(data) or "utf-8-sig")
    except UnicodeError:
        raise Failure(f"{source} is not UTF-8. Save the password as that.") from None
    return _checked(text.strip("\r\n"), source)


def _checked(password: str, source: str) -> str:
    """What nobody can see would be lost from a properties file, and lock the user out."""
    if not password:
        raise Failure(f"{source} has no password. Type one at the prompt, pipe it in, or pass --password-file.")
    if not password.isprintable() or password != password.strip():
        raise Failure(f"{source} has several lines, an invisible character or a space at an end. Remove that.")
    return password
