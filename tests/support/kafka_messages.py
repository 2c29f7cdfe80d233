"""Reads the message definitions in Kafka's jars and makes random messages from them, with none of Ottla's code."""

import base64
import json
import random
import re
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

from tests.support import kafka

INTEGER_BITS = {"int8": 8, "int16": 16, "int32": 32, "int64": 64}
# Either side of the length at which a compact string's prefix takes a second byte.
LENGTHS = (0, 1, 5, 12, 126, 127, 128, 300)


class Sample(NamedTuple):
    """One value in two forms: as Python holds it, with fields in snake case, and as Kafka's JSON converters do."""

    python: Any
    java: Any


class Definition(NamedTuple):
    java_class: str
    spec: dict[str, Any]

    @property
    def stable_versions(self) -> range:
        versions = version_range(self.spec["validVersions"])
        return versions[:-1] if self.spec.get("latestVersionUnstable") else versions

    def is_flexible(self, version: int) -> bool:
        return version in version_range(self.spec["flexibleVersions"])

    def members(self, field: dict[str, Any]) -> list[dict[str, Any]] | None:
        """The fields of a structure or of an array's structures."""
        shared = {struct["name"]: struct["fields"] for struct in self.spec.get("commonStructs", ())}
        return field.get("fields") or shared.get(field["type"].removeprefix("[]"))


def api_message(name: str) -> Definition:
    return Definition(f"org.apache.kafka.common.message.{name}Data", _read_spec("kafka-clients", name))


def coordinator_record(name: str) -> Definition:
    java_class = f"org.apache.kafka.coordinator.group.generated.{name}"
    return Definition(java_class, _read_spec("kafka-group-coordinator", name))


def _read_spec(artifact: str, name: str) -> dict[str, Any]:
    with zipfile.ZipFile(Path(kafka.classpath()).with_name(f"{artifact}-{kafka.VERSION}.jar")) as jar:
        return json.loads(re.sub(r"(?m)^\s*//.*$", "", jar.read(f"common/message/{name}.json").decode()))


def version_range(text: str) -> range:
    if text == "none":
        return range(0)
    first, _, last = text.removesuffix("+").partition("-")
    return range(int(first), 2**15 if text.endswith("+") else int(last or first) + 1)


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def scalar_default(field: dict[str, Any]) -> object:
    """The value of a number, flag, string or id in versions that lack it."""
    given = str(field.get("default", ""))
    if field["type"] in INTEGER_BITS:
        return int(given or "0", 0)
    return {"bool": given == "true", "uuid": bytes(16), "string": None if given == "null" else given}[field["type"]]


class Sampler:
    """Makes messages of one version. `absence` is the chance that a field which may be null or left out is so."""

    def __init__(self, definition: Definition, version: int, seed: str, absence: float) -> None:
        self._definition = definition
        self._version = version
        self._random = random.Random(seed)
        self._absence = absence

    def message(self) -> Sample:
        return self._struct(self._definition.spec["fields"])

    def _struct(self, fields: list[dict[str, Any]]) -> Sample:
        python, java = {}, {}
        for field in fields:
            if not self._applies(field, "versions") or (self._applies(field, "taggedVersions") and self._absent()):
                continue
            name = field["name"]
            python[snake_case(name)], java[name[0].lower() + name[1:]] = self._field(field)
        return Sample(python, java)

    def _field(self, field: dict[str, Any]) -> Sample:
        tagged = self._applies(field, "taggedVersions")
        if self._applies(field, "nullableVersions") and self._absent():
            return Sample(None, None)
        members, kind = self._definition.members(field), field["type"].removeprefix("[]")

        def one() -> Sample:
            return self._struct(members) if members else self._scalar(kind)

        if field["type"].startswith("[]"):
            empty = not tagged and self._absence < 1 and self._absent()
            items = [one() for _ in range(0 if empty else self._random.randint(1, 3))]
            return Sample([item.python for item in items], [item.java for item in items])
        value = one()
        while tagged and not members and kind != "bytes" and value.python == scalar_default(field):
            value = one()  # A tagged field at its default is not sent.
        return value

    def _scalar(self, kind: str) -> Sample:
        if kind in ("bytes", "records"):
            data = self._random.randbytes(self._random.choice(LENGTHS))
            return Sample(data, base64.b64encode(data).decode())
        if kind == "uuid":
            data = self._random.randbytes(16)
            return Sample(data, base64.urlsafe_b64encode(data).decode().rstrip("="))
        if kind == "string":
            alphabet = self._random.choice(["abcXYZ019.-_", "aé水🦦"])
            value: object = "".join(self._random.choices(alphabet, k=self._random.choice(LENGTHS)))
        elif kind == "float64":
            value = self._random.uniform(-1e18, 1e18)
        elif kind == "bool":
            value = self._random.random() < 0.5
        else:
            limit = 2 ** (INTEGER_BITS[kind] - 1)
            value = self._random.randrange(-limit, limit)
        return Sample(value, value)

    def _applies(self, field: dict[str, Any], versions: str) -> bool:
        return self._version in version_range(field.get(versions, "none"))

    def _absent(self) -> bool:
        return self._random.random() < self._absence
