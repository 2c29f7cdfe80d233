"""The vocabulary in which a setting is declared: its type, range and meaning, and how far Ottla honours it."""

import enum
from typing import Final

import msgspec

INT_MAX: Final = 2**31 - 1
LONG_MAX: Final = 2**63 - 1
MIB: Final = 1024 * 1024
MINUTE_MS: Final = 60_000
HOUR_MS: Final = 60 * MINUTE_MS
DAY_MS: Final = 24 * HOUR_MS


class Kind(enum.IntEnum):
    """A setting's type, numbered as DescribeConfigs reports it."""

    BOOLEAN = 1
    STRING = 2
    INT = 3
    SHORT = 4
    LONG = 5
    DOUBLE = 6
    LIST = 7
    PASSWORD = 9  # Text that is never shown.


class Support(enum.Enum):
    HONOURED = enum.auto()
    STORED = enum.auto()  # Checked, kept and described, but nothing acts on it.
    UP_TO_DEFAULT = enum.auto()  # A delay that Ottla has no need of. A longer one would be a promise, and is refused.
    DEFAULT_ONLY = enum.auto()  # Any other value would promise what Ottla does not do, so it is refused.


class Facts(msgspec.Struct, frozen=True):
    """What `Annotated` says about a setting. Its key and its default are the attribute's name and default."""

    kind: Kind
    meaning: str
    low: int | None = None
    high: int | None = None
    also: int | None = None  # One allowed number outside low..high.
    choices: tuple[str, ...] = ()  # For a list, the choices of each item.
    alias: str | None = None  # Another key for the same setting.
    support: Support = Support.HONOURED
    missing_feature: str = ""  # Why the support is less than HONOURED: "Ottla has no ...".


class DefaultFor(msgspec.Struct, frozen=True):
    """Marks a broker setting as the default of a topic setting, whose facts it shares.

    Where several serve one topic setting, the first declared that has a value wins.
    """

    topic_key: str
    unit_ms: int = 1
