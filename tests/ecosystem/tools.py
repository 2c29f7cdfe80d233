"""Runs Kafka's command-line tools in one JVM, and reads the tables that they print."""

import base64
import re

from tests.ecosystem.driver import Driver

CLASSES = {
    "topics": "TopicCommand",
    "acls": "AclCommand",
    "configs": "ConfigCommand",
    "consumer-groups": "consumer.group.ConsumerGroupCommand",
    "get-offsets": "GetOffsetShell",
    "log-dirs": "LogDirsCommand",
    "producer-perf-test": "ProducerPerformance",
    "consumer-perf-test": "ConsumerPerformance",
}


class Tools:
    def __init__(self, driver: Driver, address: str) -> None:
        self._driver, self._address = driver, address

    def __call__(self, command_line: str, exit_code: int = 0) -> str:
        """Takes `topics --list` for `kafka-topics.sh --bootstrap-server ... --list`, and returns what it printed."""
        tool, *arguments = command_line.split()
        code, *encoded = self._driver.call(CLASSES[tool], "--bootstrap-server", self._address, *arguments)
        output = base64.b64decode("".join(encoded)).decode()
        assert int(code) == exit_code, f"{command_line} exited with {code}:\n{output}"
        return output


def table(output: str, *columns: str) -> list[tuple[str, ...]]:
    """These columns of the rows under each heading that starts with GROUP, sorted. A cell may hold spaces."""
    rows, starts = [], {}
    for line in output.splitlines():
        if line.startswith("GROUP "):
            starts = {title[0]: title.start() for title in re.finditer(r"\S+(?: \(ID\))?", line)}
        elif not line.strip():
            starts = {}
        elif starts:
            ends = dict(zip(starts, [*list(starts.values())[1:], None], strict=True))
            rows.append(tuple(line[starts[column] : ends[column]].strip() for column in columns))
    return sorted(rows)
