"""Two brokers that a scenario talks to as one. It gets Kafka's replies, and each of Ottla's is compared with them."""

import itertools
import os
import random
from typing import NamedTuple

import msgspec

from ottla.protocol import apis
from ottla.protocol.messages.create_topics import CreateTopicsRequest, NewTopic, NewTopicConfig
from ottla.protocol.messages.describe_configs import GROUP, ConfigResource, DescribeConfigsRequest
from ottla.protocol.messages.incremental_alter_configs import (
    DELETE,
    SET,
    ConfigChange,
    IncrementalAlterConfigsRequest,
    ResourceToAlter,
)
from tests.differential.comparing import Comparer
from tests.support.transactions import PASSING, patiently
from tests.support.waiting import wait_until
from tests.support.wire import Wire

CLOSED = "closed"
UNKNOWN_ID = bytes(range(1, 17))
_CHANGING_METADATA = (
    *(apis.CREATE_TOPICS, apis.DELETE_TOPICS, apis.CREATE_PARTITIONS),
    *(apis.ALTER_CONFIGS, apis.INCREMENTAL_ALTER_CONFIGS),
)
_NAMES = ("name", "group_id", "transactional_id", "resource_name")


class Mismatch(NamedTuple):
    case: str
    api: str
    version: int
    path: str
    kafka: object
    ottla: object
    request: object

    def __str__(self):
        values = f"Kafka {self.kafka!r:.200}, Ottla {self.ottla!r:.200}"
        return f"{self.api} v{self.version} ({self.case}) {self.path}: {values}\n    {self.request!r:.600}"


class Pair:
    def __init__(self, kafka_port, ottla_port, seed):
        self.random = random.Random(seed)
        self.mismatches = []
        self.asked = []  # The API and version of each request.
        self._ports = (kafka_port, ottla_port)
        self._prefix = f"d{os.urandom(4).hex()}"  # Keeps runs on one Kafka apart.
        self._numbers = itertools.count()
        self._comparer = Comparer()
        self._wires = [Wire(port) for port in self._ports]

    def close(self):
        for wire in self._wires:
            wire.close()

    def name(self):
        return f"{self._prefix}-{next(self._numbers)}"

    def pick(self, *choices):
        return self.random.choice(choices)

    def version(self, api, low=0, high=99):
        return self.random.choice([version for version in api.versions if low <= version <= high])

    def shuffled(self, cases):
        return self.random.sample(list(cases.items()), len(cases))

    def ask(self, api, request, case="", version=None, *, only_own=False):
        """In a random version unless one is given. `only_own` drops from the replies what other runs have made."""
        version = self.version(api) if version is None else version
        replies = [self._final_reply(side, api, one, version) for side, one in enumerate(self._both(request))]
        if only_own:
            replies = [self._own(reply) for reply in replies]
        if api in _CHANGING_METADATA and not getattr(request, "validate_only", False):
            self.let_kafka_catch_up()
        return self._compare(api, request, case, version, replies)

    def begin(self, api, request, case="", version=None):
        """For a request that is answered only after others. Returns what to call for its reply."""
        version = self.version(api) if version is None else version
        wires = [Wire(port) for port in self._ports]
        for wire, one in zip(wires, self._both(request), strict=True):
            wire.send(api, one, version)

        def finish():
            with wires[0], wires[1]:
                return self._compare(api, request, case, version, [wire.receive() for wire in wires])

        return finish

    def wait_until(self, api, request, holds):
        """Until each broker's reply, which is not compared, satisfies `holds`."""
        for wire, one in zip(self._wires, self._both(request), strict=True):
            wait_until(lambda wire=wire, one=one: holds(wire.call(api, one)), f"{api.name} to change", 20, 0.002)

    def create_topic(self, partitions=1, configs=None):
        """Returns its name and id."""
        configs = [NewTopicConfig(key, value) for key, value in (configs or {}).items()]
        request = CreateTopicsRequest([NewTopic(self.name(), partitions, 1, configs=configs)])
        (created,) = self.ask(apis.CREATE_TOPICS, request, version=7).topics
        assert created.error_code == 0, created
        return created.name, created.topic_id

    def set_on_kafka(self, group_id, key, value):
        changes = [ResourceToAlter(GROUP, group_id, [ConfigChange(key, DELETE if value is None else SET, value)])]
        self._wires[0].call(apis.INCREMENTAL_ALTER_CONFIGS, IncrementalAlterConfigsRequest(changes))

    def let_kafka_catch_up(self):
        """Kafka answers before it acts on a change. It shows each before it acts too, but takes them in order."""
        key, group_id = "consumer.session.timeout.ms", f"{self._prefix}-barrier"
        question = DescribeConfigsRequest([ConfigResource(GROUP, group_id, [key])])

        def shown():
            return self._wires[0].call(apis.DESCRIBE_CONFIGS, question).results[0].configs[0].value

        for value in ("50000", None):
            self.set_on_kafka(group_id, key, value)
            wait_until(lambda value=value: (shown() == "50000") == bool(value), "Kafka to catch up", 20, 0.001)

    def _both(self, request):
        return request, self._comparer.translate(request)

    def _final_reply(self, side, api, request, version):
        """What any client would retry is retried."""

        def attempt():
            try:
                return self._wires[side].call(api, request, version)
            except ConnectionError:
                self._wires[side].close()
                self._wires[side] = Wire(self._ports[side])
                return CLOSED
            except TimeoutError as error:
                error.add_note(f"{('Kafka', 'Ottla')[side]} did not answer {api.name} v{version}: {request!r:.600}")
                raise

        return patiently(attempt, lambda reply: next((code for code in _codes(reply) if code in PASSING), 0))

    def _compare(self, api, request, case, version, replies):
        self.asked.append((api.name, version))
        for difference in self._comparer.mismatches(*replies):
            self.mismatches.append(Mismatch(case, api.name, version, *difference, request))
        return replies[0]

    def _own(self, value):
        if isinstance(value, msgspec.Struct):
            return type(value)(*map(self._own, msgspec.structs.astuple(value)))
        if isinstance(value, list):
            return [self._own(item) for item in value if not self._is_foreign(item)]
        return value

    def _is_foreign(self, item):
        return any(not getattr(item, field, self._prefix).startswith(self._prefix) for field in _NAMES)


def _codes(value, field=""):
    if isinstance(value, msgspec.Struct):
        for name in value.__struct_fields__:
            yield from _codes(getattr(value, name), name)
    elif isinstance(value, list):
        for item in value:
            yield from _codes(item)
    elif field.endswith("error_code"):
        yield value
