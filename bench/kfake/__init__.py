"""Builds and runs franz-go's kfake, a broker that keeps everything in memory, as a second peer."""

import hashlib
import os
import socket
import subprocess
from pathlib import Path

from tests.support.kafka import cached_folder
from tests.support.processes import HOST, ServerProcess

# Our go.mod names a later franz-go than the one that kfake asks for, with which it does not compile.
SOURCES = Path(__file__).parent


def program() -> Path:
    """The first call on a machine downloads and compiles it."""

    def build(folder: Path) -> None:
        command = ["go", "build", "-trimpath", "-buildvcs=false", "-o", str(folder / "kfake")]
        subprocess.run(command, cwd=SOURCES, env={**os.environ, "CGO_ENABLED": "0"}, check=True)

    digest = hashlib.sha256(b"".join((SOURCES / name).read_bytes() for name in ("main.go", "go.mod"))).hexdigest()
    return cached_folder(f"kfake-{digest[:12]}", build) / "kfake"


class KfakeProcess(ServerProcess):
    """Of Kafka's settings it takes only an SSL listener and its key store."""

    def prepare(self) -> list[str]:
        command = [str(program()), "-address", self.address]
        if tls_address := str(self.settings.get("listeners", "")).partition("SSL://")[2]:
            command += ["-tls-address", tls_address, "-key-store", str(self.settings["ssl.keystore.location"])]
        return command

    def ready_port(self) -> int | None:
        with socket.socket() as probe:
            return self.port if probe.connect_ex((HOST, self.port)) == 0 else None
