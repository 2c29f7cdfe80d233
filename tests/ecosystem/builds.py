"""Fetches and builds the programs of this suite into the user's cache, once for each version of their sources.

Each function returns a command line, or skips the test if a tool is missing. Run as a module, it builds them all.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import kafka
from tests.support.java import require_java
from tests.support.tools import require, run

DRIVERS = Path(__file__).with_name("drivers")
BUILD_TIMEOUT_S = 900
MAVEN_LOCK = threading.Lock()  # Two runs must not write to its local repository at once.

OLD_CLIENT_VERSION = "2.8.2"
SPRING_VERSION = "4.2.0"
CONNECT_VERSION = "4.3.1"
FLUME_VERSION = "1.11.0"
LOGGING = ("org.slf4j", "slf4j-simple", "1.7.36")
SHARED_JARS = {"kafka": kafka.classpath, "streams": kafka.streams_classpath}
JARS = {
    "old-client": [("org.apache.kafka", "kafka-clients", OLD_CLIENT_VERSION)],
    "spring": [("org.springframework.kafka", "spring-kafka", SPRING_VERSION)],
    "connect": [
        ("org.apache.kafka", name, CONNECT_VERSION) for name in ("connect-runtime", "connect-file", "connect-mirror")
    ],
    "flume": [
        ("org.apache.flume", "flume-ng-node", FLUME_VERSION),
        ("org.apache.flume.flume-ng-sources", "flume-kafka-source", FLUME_VERSION),
        ("org.apache.flume.flume-ng-sinks", "flume-ng-kafka-sink", FLUME_VERSION),
    ],
}
JAVA_FLAGS = [*kafka.TOOL_FLAGS, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]


def _built(name: str, inputs: list[Path | str], fill: Callable[[Path], object]) -> Path:
    contents = b"".join(each.read_bytes() if isinstance(each, Path) else each.encode() for each in inputs)
    return kafka.cached_folder(f"{name}-{hashlib.sha256(contents).hexdigest()[:12]}", fill)


def _jars(name: str) -> str:
    require_java()
    with MAVEN_LOCK:
        if name in SHARED_JARS:
            return SHARED_JARS[name]()
        artifacts = [*JARS[name], LOGGING]
        return str(_built(name, [repr(artifacts)], lambda folder: kafka.download(artifacts, folder)) / "*")


def java_class(jars: str, name: str) -> list[str]:
    return ["java", *JAVA_FLAGS, "-cp", _jars(jars), name]


def java_driver(jars: str, name: str) -> list[str]:
    classpath, sources = _jars(jars), DRIVERS / "java"

    def build(folder: Path) -> None:
        options = ["-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", classpath, "-sourcepath", sources]
        run("javac", *options, "-d", folder, sources / f"{name}.java")

    classes = _built(name, [classpath, *sorted(sources.glob("*.java"))], build)
    return ["java", *JAVA_FLAGS, "-cp", f"{classes}{os.pathsep}{classpath}", name]


def go_driver(client: str) -> list[str]:
    go, sources = require("go"), DRIVERS / "go"
    wanted = re.search(r"^go 1\.(\d+)", (sources / "go.mod").read_text(), re.MULTILINE)[1]
    found = re.search(r"go1\.(\d+)", subprocess.run([go, "version"], cwd=sources, capture_output=True).stdout.decode())
    if not found or int(found[1]) < int(wanted):
        pytest.skip(f"Go 1.{wanted} or later is not installed")

    def build(folder: Path) -> None:
        # Optimising would take far longer than the tests run.
        options = ["-trimpath", "-buildvcs=false", "-gcflags=all=-N -l -dwarf=false", "-ldflags=-s -w"]
        environment = {**os.environ, "CGO_ENABLED": "0"}
        run(go, "build", *options, "-o", folder / "driver", cwd=sources, env=environment, timeout_s=BUILD_TIMEOUT_S)

    return [str(_built("go-driver", sorted(sources.iterdir()), build) / "driver"), client]


def node_driver() -> list[str]:
    node, npm = require("node"), require("npm")
    sources = [DRIVERS / "node" / name for name in ("driver.js", "package.json", "package-lock.json")]

    def build(folder: Path) -> None:
        for source in sources:
            shutil.copy(source, folder)
        run(npm, "ci", "--ignore-scripts", cwd=folder, timeout_s=BUILD_TIMEOUT_S)

    return [node, str(_built("node-driver", sources, build) / "driver.js")]


def python_driver(name: str) -> list[str]:
    """In an environment of its own, because the frameworks want other versions of the clients than we test."""
    requirements = DRIVERS / "python" / "requirements.txt"

    def build(folder: Path) -> None:
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
        run(*pip, "install", "--no-compile", "--requirement", requirements, timeout_s=BUILD_TIMEOUT_S)

    environment = _built("python-frameworks", [requirements, sys.base_prefix, sys.version], build)
    return [str(environment / "bin" / "python"), str(requirements.with_name(f"{name}_driver.py"))]


CLIENTS: dict[str, Callable[[], list[str]]] = {
    "java-4": lambda: java_driver("kafka", "JavaDriver"),
    "java-2.8": lambda: java_driver("old-client", "JavaDriver"),
    "spring": lambda: java_driver("spring", "SpringDriver"),
    "franz-go": lambda: go_driver("franz-go"),
    "sarama": lambda: go_driver("sarama"),
    "kafka-go": lambda: go_driver("kafka-go"),
    "kafkajs": node_driver,
    "faststream": lambda: python_driver("faststream"),
    "quix": lambda: python_driver("quix"),
}
PROGRAMS: dict[str, Callable[[], list[str]]] = {
    "tools": lambda: java_driver("kafka", "ToolRunner"),
    "connect": lambda: java_class("connect", "org.apache.kafka.connect.cli.ConnectDistributed"),
    "mirror-maker": lambda: java_class("connect", "org.apache.kafka.connect.mirror.MirrorMaker"),
    "flume": lambda: java_class("flume", "org.apache.flume.node.Application"),
}

if __name__ == "__main__":
    builds = {**CLIENTS, **PROGRAMS, "streams": lambda: _jars("streams")}
    with ThreadPoolExecutor(len(builds)) as pool:  # Some wait for the network while others compile.
        for program, build in {name: pool.submit(build) for name, build in builds.items()}.items():
            build.result()
            print(f"{program} is ready", flush=True)
