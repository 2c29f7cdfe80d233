"""A line of any service's log, as text or as JSON."""

import logging
import os
from datetime import UTC, datetime

import msgspec

from ottla.cli.output import visible
from ottla.errors import OttlaError

VARIABLE = "OTTLA_LOG_FORMAT"


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return visible(super().formatMessage(record))  # The name of a file, a group or a client is anybody's text.


class _Json(logging.Formatter):
    def __init__(self, fields: dict[str, object], names_process: bool) -> None:
        super().__init__()
        self._fields, self._names_process = fields, names_process

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        line = {"time": time, "level": record.levelname, "logger": record.name, **self._fields}
        if self._names_process:
            line["process"] = record.process
        line["message"] = visible(record.getMessage())
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info).encode(errors="replace").decode()
        return msgspec.json.encode(line).decode()


def chosen_format(setting: str | None = None) -> str:
    """A broker's `log.format` wins over the environment."""
    name = setting or os.environ.get(VARIABLE, "").strip().lower() or "text"
    if name not in ("text", "json"):
        raise OttlaError(f"{VARIABLE}={visible(name)}: there is no such format. Use text or json.")
    return name


def formatter(setting: str | None = None, broker: int | None = None, names_process: bool = False) -> logging.Formatter:
    """Only JSON names the broker."""
    if chosen_format(setting) == "json":
        return _Json({} if broker is None else {"broker": broker}, names_process)
    process = "[%(process)d] " if names_process else ""
    return _Text(f"%(asctime)s %(levelname)s {process}%(message)s", "%Y-%m-%d %H:%M:%S")


def reformat_log(setting: str | None, broker: int | None = None) -> None:
    """For a broker, once it has read its settings."""
    for handler in logging.getLogger().handlers:
        handler.setFormatter(formatter(setting, broker))
