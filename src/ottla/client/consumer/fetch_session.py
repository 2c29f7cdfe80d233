"""The client's half of an incremental fetch session (KIP-227): a request names only what has changed. No I/O."""

from ottla.client.records import TopicPartition, by_topic
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest, FetchResponse, FetchTopic, ForgottenTopic

_MAX_EPOCH = 2**31 - 1


class FetchSession:
    def __init__(self) -> None:
        self._id = 0
        self._epoch = 0  # Zero asks for a new session, and ends the one that the id names.
        self._known: dict[TopicPartition, FetchPartition] = {}
        self._topic_ids: dict[str, bytes] = {}

    def fill(
        self, request: FetchRequest, wanted: dict[TopicPartition, FetchPartition], topic_ids: dict[str, bytes]
    ) -> None:
        """Until `note` has seen the response, the session counts as lost."""
        if any(self._topic_ids.get(name, topic_id) != topic_id for name, topic_id in topic_ids.items()):
            self._epoch = 0
        known = self._known if self._epoch else {}
        changed = ((partition, entry) for partition, entry in wanted.items() if known.get(partition) != entry)
        dropped = ((partition, partition.partition) for partition in known if partition not in wanted)
        request.session_id, request.session_epoch = self._id, self._epoch
        request.topics = [FetchTopic(name, topic_ids[name], entries) for name, entries in by_topic(changed)]
        request.forgotten_topics_data = [
            ForgottenTopic(name, self._topic_ids[name], numbers) for name, numbers in by_topic(dropped)
        ]
        self._known, self._topic_ids, self._epoch = wanted, topic_ids, 0

    def note(self, request: FetchRequest, response: FetchResponse) -> None:
        if not response.error_code:
            self._id = response.session_id
            self._epoch = request.session_epoch % _MAX_EPOCH + 1 if self._id else 0
