"""What is sent over ssh to the agent on a host, and what comes back."""

from typing import Literal

import msgspec

from ottla.cli.background.daemon import Launch

FORMAT = 1
REPORT_MARK = b"ottla-report "  # Starts the report's line, among whatever a login script prints.

Action = Literal["look", "check", "start", "stop", "restart", "wait"]


class Versioned(msgspec.Struct, frozen=True):
    format: int


class Order(Versioned, frozen=True):
    action: Action
    launch: Launch
    # For "wait": who must be serving, and how long it may take.
    broker_ids: tuple[int, ...] = ()
    timeout_s: float = 0


class Report(msgspec.Struct, frozen=True):
    failure: str | None = None
    was_running: bool = False
    broker_id: int | None = None  # If it runs now.
    cluster_id: str | None = None
    shares_store: bool = False
    log_file: str = ""
