"""Compares two replies field by field, but for ids, times, wording and the order of lists."""

from collections import defaultdict
from itertools import zip_longest

import msgspec

from ottla.protocol.batch import CONTROL, LOG_APPEND_TIME, BatchHeader, read_header, read_records, split_batches
from ottla.protocol.schema import NO_UUID
from tests.support.batches import altered

ABSENT, PRESENT = "absent", "present"

# Each broker makes its own ids. They need not be equal, but each must keep standing for the same one of the other's.
_ID_KINDS = {
    **dict.fromkeys(("producer_id", "producer_id_filters", "v3_and_below_producer_id"), "producer"),
    **dict.fromkeys(("member_id", "leader"), "member"),
    "topic_id": "topic",
    "session_id": "session",
    "cluster_id": "cluster",
}
_NO_IDS = {"producer": -1, "member": "", "topic": NO_UUID, "session": 0, "cluster": ""}
_WORDING = {"error_message", "batch_index_error_message", "documentation"}
# Of these, only whether they are given counts.
_CIRCUMSTANCES = {
    *("log_append_time_ms", "last_timestamp", "transaction_start_time_ms", "finalized_features_epoch"),
    *("port", "log_dir", "total_bytes", "usable_bytes"),
}
# What tells an item of a list from the others.
_KEYS = (
    *("name", "topic", "topic_id", "index", "partition", "partition_index", "partition_id", "group_id", "member_id"),
    *("key", "transactional_id", "producer_id", "resource_type", "resource_name", "api_key"),
)


class Stored(msgspec.Struct):
    """A batch, without what its broker's clock and compressor decide."""

    base_offset: int
    leader_epoch: int
    attributes: int
    producer_id: int
    producer_epoch: int
    base_sequence: int
    max_timestamp: int | None
    content: tuple


def _stored(header: BatchHeader, batch):
    is_timed = not header.attributes & (CONTROL | LOG_APPEND_TIME)
    content = tuple(
        (one.offset, one.key, one.value, is_timed and one.timestamp, list(one.headers))
        for one in read_records(batch, header)
    )
    facts = (getattr(header, name) for name in Stored.__struct_fields__[:-2])
    return Stored(*facts, header.max_timestamp if is_timed else None, content)


class Comparer:
    """Scenarios see Kafka's ids. This learns Ottla's for them from the replies."""

    def __init__(self):
        self._ours, self._kafkas = {}, {}

    def translate(self, value, field=""):
        """A request as Ottla is to get it. An id that the scenario made up is the same for both."""
        if isinstance(value, msgspec.Struct):
            return type(value)(*(self.translate(getattr(value, name), name) for name in value.__struct_fields__))
        if isinstance(value, list):
            return [self.translate(item, field) for item in value]
        if (kind := _ID_KINDS.get(field)) and value not in (None, _NO_IDS[kind]):
            self._stand_for_each_other(kind, value, value)
            return self._ours.get((kind, value), value)
        if isinstance(value, memoryview):  # A whole batch. Damaged ones are given as bytes.
            return altered(value, producer_id=self.translate(read_header(value).producer_id, "producer_id"))
        return value

    def mismatches(self, kafka, ottla, path=""):
        """Yields a path and the two values. Where the error codes differ, the fields beside them are passed over."""
        field = path.rpartition(".")[2]
        if field in _WORDING:
            return
        if field == "records" and kafka is not None and ottla is not None:
            kafka, ottla = ([_stored(*batch) for batch in split_batches(data)] for data in (kafka, ottla))
        if isinstance(kafka, msgspec.Struct) and isinstance(ottla, msgspec.Struct):
            is_same_verdict = getattr(kafka, "error_code", 0) == getattr(ottla, "error_code", 0)
            for name in kafka.__struct_fields__ if is_same_verdict else ["error_code"]:
                one, other = getattr(kafka, name), getattr(ottla, name)
                if one != other or not getattr(kafka, "error_code", 0):  # Beside an error, 0 is no producer's id.
                    yield from self.mismatches(one, other, f"{path}.{name}")
        elif isinstance(kafka, list) and isinstance(ottla, list):
            yield from self._list_mismatches(kafka, ottla, path)
        elif not self._agree(field, kafka, ottla):
            yield path, kafka, ottla

    def _list_mismatches(self, kafka, ottla, path):
        if not any(isinstance(item, msgspec.Struct) for item in kafka + ottla):
            if sorted(kafka) != sorted(ottla):
                yield path, kafka, ottla
            return
        pairs = defaultdict(lambda: ([], []))
        for side, items in enumerate((kafka, ottla)):
            for item in items:
                pairs[self._key(item, side)][side].append(item)
        for key, sides in pairs.items():
            for one, other in zip_longest(*sides):
                if one is None or other is None:
                    yield f"{path}[{key}]", *(ABSENT if item is None else PRESENT for item in (one, other))
                else:
                    yield from self.mismatches(one, other, f"{path}[{key}]")

    def _key(self, item, is_ours):
        parts = []
        for name in _KEYS:
            if name == "producer_id" and hasattr(item, "transactional_id"):
                continue
            value, kind = getattr(item, name, None), _ID_KINDS.get(name)
            if kind and is_ours:
                value = self._kafkas.get((kind, value))
            elif kind and (kind, value) not in self._ours:
                value = None
            if value not in (None, ""):
                parts.append(value.hex()[:6] if isinstance(value, bytes) else str(value))
        return " ".join(parts)

    def _agree(self, field, kafka, ottla):
        if field in _CIRCUMSTANCES:
            return (kafka in (-1, 0, "")) == (ottla in (-1, 0, ""))
        if (kind := _ID_KINDS.get(field)) and not {kafka, ottla} & {None, _NO_IDS[kind]}:
            return self._stand_for_each_other(kind, kafka, ottla)
        return kafka == ottla

    def _stand_for_each_other(self, kind, kafka, ottla):
        if (kind, kafka) not in self._ours and (kind, ottla) not in self._kafkas:
            self._ours[kind, kafka], self._kafkas[kind, ottla] = ottla, kafka
        return self._ours.get((kind, kafka)) == ottla
