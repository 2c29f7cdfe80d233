"""Reads the hosts file: a broker on each line, as `[user@]host[:port] [settings file]`."""

import re
from pathlib import Path
from typing import NamedTuple

from ottla.textfiles.entry import SettingsError, shown
from ottla.textfiles.lines import read_lines

_SEPARATORS = " \t,;|\uff0c\uff1b\u3000"
_QUOTES = "\"'"
_TITLE = re.compile(r"(host|hostname|server|broker|machine|node|address|name)(e?s)?", re.IGNORECASE)
_LINE = re.compile(rf"(?P<machine>[^{_SEPARATORS}]*)(?P<file>.*)", re.DOTALL)
# No part can start with a dash, or hold anything that ssh would expand in a ProxyCommand.
_MACHINE = re.compile(
    r"(?:(?P<user>\w[\w.-]*)@)?"
    r"(?:(?P<name>\w[\w.-]*)|\[(?P<ipv6>[0-9A-Fa-f]*:[0-9A-Fa-f:.]+)\])"
    r"(?::(?P<port>[0-9]{1,5}))?",
    re.ASCII,
)


class Machine(NamedTuple):
    """Where one broker runs."""

    user: str | None
    host: str
    ssh_port: int | None
    file: str | None  # Its settings, on that machine.

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        login = (f"{self.user}@" if self.user else "") + host + (f":{self.ssh_port}" if self.ssh_port else "")
        return login if self.file is None else f"{login} {shown(self.file)}"


def read_hosts(file: Path) -> list[Machine]:
    lines, guessed = read_lines(file, "a hosts file")
    numbers: dict[Machine, int] = {}
    for number, line in enumerate(lines, 1):
        text = re.sub(r"(^|\s)#.*", "", line).strip(_SEPARATORS)
        if not text.strip(_SEPARATORS + _QUOTES) or text.lstrip(_QUOTES).startswith("#"):
            continue
        try:
            machine = _read_line(text)
            if not numbers and _TITLE.fullmatch(_unquoted(text)):
                raise ValueError(f"{text} looks like a title. Put # before it, or if it is a host, a user@")
            if number in guessed and not text.isascii():
                raise ValueError("the line is not UTF-8. Save the file as UTF-8")
            if (first := numbers.setdefault(machine, number)) != number:
                raise ValueError(f"this broker is on line {first} too. Remove one of them")
        except ValueError as error:
            raise SettingsError(f"{file}, line {number}: {error}.") from None
    if not numbers:
        raise SettingsError(f"{file} names no host. Write one on each line, as in kafka1.example.com.")
    return list(numbers)


def _read_line(text: str) -> Machine:
    fields = _LINE.fullmatch(text)
    assert fields is not None
    rest = fields["file"].strip(_SEPARATORS)
    machine, file = _unquoted(fields["machine"]), _unquoted(rest)
    if not (found := _MACHINE.fullmatch(machine)):
        raise ValueError(f"{shown(machine)} is not [user@]host[:port]. Write it as in ops@kafka1:22 or [fd00::1]")
    port = int(found["port"]) if found["port"] else None
    if port is not None and not 1 <= port <= 65535:
        raise ValueError(f"there is no port {port}. Give that of ssh, or none")
    if file and not (file.isprintable() and ("/" in file or file.endswith(".properties"))):
        raise ValueError(
            f"{shown(file)} is not the path of a settings file. "
            "Write one host on each line, and after it nothing or a path such as /etc/ottla/server.properties"
        )
    if file == rest and set(file) & set(_SEPARATORS) - {" "}:
        raise ValueError(f"{shown(file)} looks like several fields. Remove the others, or put the path in quotes")
    return Machine(found["user"], (found["name"] or found["ipv6"]).lower(), port, file or None)


def _unquoted(field: str) -> str:
    return field[1:-1] if len(field) > 1 and field[0] == field[-1] and field[0] in _QUOTES else field
