"""Runs Kafka's tools, and our own Java programs against Kafka's jars. Without Java the test is skipped."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import pytest

from tests.support import kafka
from tests.support.tools import run


def require_java() -> None:
    if reason := kafka.missing_tool():
        pytest.skip(reason)


def kafka_tool(class_name: str) -> list[str]:
    """The command line for a class of `org.apache.kafka.tools`."""
    require_java()
    return ["java", *kafka.TOOL_FLAGS, "-cp", kafka.classpath(), f"org.apache.kafka.tools.{class_name}"]


def java_program(source: Path, classpath: Callable[[], str] = kafka.classpath) -> list[str]:
    """The command line for a program in one source file, which is compiled once for each version of its text."""
    require_java()
    jars = classpath()

    def compile_into(folder: Path) -> None:
        run("javac", "-proc:none", "-encoding", "UTF-8", "-cp", jars, "-d", folder, source)

    digest = hashlib.sha256(jars.encode() + source.read_bytes()).hexdigest()[:12]
    classes = kafka.cached_folder(f"{source.stem}-{digest}", compile_into)
    return ["java", *kafka.TOOL_FLAGS, "-Dfile.encoding=UTF-8", "-cp", f"{classes}{os.pathsep}{jars}", source.stem]
