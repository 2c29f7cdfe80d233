"""How many topics, partitions and other items a request may have. Most requests hold the loop for all of them."""

from ottla.broker.cluster_view import ClusterView
from ottla.protocol.apis import CREATE_PARTITIONS, CREATE_TOPICS

_PER_PARTITION = 3  # Itself, its topic, and a tag or a replica.
_CREATING = (CREATE_TOPICS.key, CREATE_PARTITIONS.key)  # They name partitions that the cluster does not have yet.
_CREATING_FACTOR = 4


class ElementLimit:
    """It grows with the cluster, so that a client can always name every partition."""

    def __init__(self, base: int, view: ClusterView) -> None:
        self._base, self._view = base, view
        self._counted_revision, self._partitions = -1, 0

    def of(self, key: int) -> int:
        if key in _CREATING:
            return _CREATING_FACTOR * self._base
        if (image := self._view.image).revision != self._counted_revision:
            self._counted_revision = image.revision
            self._partitions = sum(len(topic.partitions) for topic in image.topics.values())
        return self._base + _PER_PARTITION * self._partitions
