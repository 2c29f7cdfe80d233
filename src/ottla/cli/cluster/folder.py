"""A cluster's folder: where each broker's data, the store and the logs are, and what is remembered between runs."""

import os
import shlex
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from ottla.cli.cluster import SHAPE_FILE
from ottla.errors import OttlaError
from ottla.host.disk import SystemDisk
from ottla.metadata.stores.sqlite import FILE_NAME
from ottla.storage.files import replace_file
from ottla.storage.folder import META_FILE, DataFolder

HOST = "127.0.0.1"
FORMAT = 1


class ClusterError(OttlaError):
    """`ottla cluster` cannot do what it was asked."""


class Shape(msgspec.Struct, frozen=True):
    brokers: Annotated[int, msgspec.Meta(ge=1)]
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)]
    format: int = FORMAT
    settings_file: str | None = None  # Remembered, so that a secured cluster does not come back open.


class Place(NamedTuple):
    """What is one broker's own."""

    broker_id: int
    port: int
    data_dir: Path

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"


class ClusterFolder:
    def __init__(self, data_dir: str) -> None:
        if not data_dir:
            raise ClusterError("--data-dir is empty. Name a folder, or leave the option out.")
        self.path = Path(os.path.abspath(os.path.expanduser(data_dir)))
        self.store_path = self.path / FILE_NAME
        self.logs = self.path / "logs"
        self.run = self.path / "run"

    def command(self, name: str) -> str:
        """An `ottla cluster` command on this folder, for a message to suggest."""
        is_default = self.path == Path("ottla-data").absolute()
        return f"`ottla cluster {name}" + ("`" if is_default else f" --data-dir {shlex.quote(str(self.path))}`")

    def log_of(self, broker_id: int) -> Path:
        return self.logs / f"broker-{broker_id}.log"

    def read_shape(self) -> Shape | None:
        path = self.path / SHAPE_FILE
        try:
            shape = msgspec.json.decode(path.read_bytes(), type=Shape)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError as error:
            raise ClusterError(
                f"{path} is damaged ({error}). Delete it, and give --brokers and --port again."
            ) from None
        if shape.format > FORMAT:
            raise ClusterError(f"{path} has format {shape.format}, and this Ottla reads up to {FORMAT}. Upgrade Ottla.")
        return shape

    def save_shape(self, shape: Shape) -> None:
        replace_file(SystemDisk(), str(self.path / SHAPE_FILE), msgspec.json.encode(shape) + b"\n")

    def places(self, shape: Shape) -> list[Place]:
        """A broker that ran here alone keeps the folder itself, and the first port, which its clients know."""
        homes = dict.fromkeys(self._founder(), self.path)
        for broker_id in range(1, shape.brokers + 1):
            if len(homes) < shape.brokers:
                homes.setdefault(broker_id, self.path / "brokers" / str(broker_id))
        return [Place(broker_id, port, home) for port, (broker_id, home) in enumerate(homes.items(), shape.port)]

    def brokers_with_data(self) -> int:
        """The smallest count that leaves none of them out."""
        names = [meta.parent.name for meta in self.path.glob(f"brokers/*/{META_FILE}")]
        highest = max((int(name) for name in names if name.isdecimal()), default=0)
        return highest + sum(not 1 <= broker_id <= highest for broker_id in self._founder())

    def _founder(self) -> list[int]:
        meta = DataFolder(SystemDisk(), str(self.path)).meta
        if meta is not None and meta.sibling_ids:
            raise ClusterError(
                f"{self.path} is one of several log.dirs of broker {meta.broker_id}, and `ottla cluster` gives each "
                "broker one folder. Run that broker with `ottla serve`, or pass another --data-dir."
            )
        return [meta.broker_id] if meta else []
