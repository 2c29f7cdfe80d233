"""One `key=value` as a user wrote it, and the error that points back at it."""

import msgspec

from ottla.errors import OttlaError

_MAX_SHOWN_CHARACTERS = 200


class SettingsError(OttlaError):
    """A setting that cannot be used, or a settings file that cannot be read."""


class Entry(msgspec.Struct, frozen=True):
    key: str
    value: str
    origin: str = ""  # "server.properties, line 3" or "--override"; empty when it came from code or a request.

    def locate(self, message: str) -> str:
        return f"{self.origin}: {message}" if self.origin else message

    def error(self, cause: str, next_step: str) -> SettingsError:
        return SettingsError(self.locate(f"{shown(self.key)}={shown(self.value)}: {cause}. {next_step}."))

    def items(self) -> tuple[str, ...]:
        """The value as a comma-separated list. A stray comma is forgiven."""
        return tuple(item for part in self.value.split(",") if (item := part.strip()))


def shown(text: str) -> str:
    """User input made fit for one line of a log or a reply: bounded, with invisible characters spelled out."""
    visible = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:_MAX_SHOWN_CHARACTERS])
    return visible + "..." if len(text) > _MAX_SHOWN_CHARACTERS else visible
