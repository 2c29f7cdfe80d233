"""What an image keeps up from commit to commit is what counting afresh would give."""

import contextlib
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from ottla.metadata import topics
from ottla.metadata.names import OFFSETS_TOPIC
from ottla.protocol.errors import Refusal
from tests.metadata.rig import Rig

names = st.sampled_from(["a", "b", "a.b", "a_b", OFFSETS_TOPIC])
events = st.tuples(st.sampled_from(["create", "create", "grow", "configure", "delete"]), names, st.integers(1, 5))


def happen(draft, some, random):
    for event, name, number in some:
        with contextlib.suppress(Refusal):
            if event == "create":
                topics.create_topic(draft, topics.TopicPlan(name, number, 1), random)
            elif event == "grow":
                topics.grow_topic(draft, name, number, None, random)
            elif event == "configure":
                topics.set_topic_overrides(draft, topics.existing_topic(draft.image, name), {"flush.ms": str(number)})
            else:
                topics.delete_topic(draft, topics.existing_topic(draft.image, name))


@given(st.lists(st.lists(events, max_size=4), max_size=6))
def test_counts_spellings_and_changes_follow_the_topics(commits):
    rig, random = Rig(1), Random(1)
    history = [rig.image]
    for some in commits:
        rig.commit(happen, some, random)
        image, present = rig.image, rig.image.topics_by_id
        assert image.partition_count == sum(len(t.partitions) for t in present.values() if t.name != OFFSETS_TOPIC)
        assert sorted(image.names_by_spelling.values()) == sorted(image.topics)
        assert not {"a.b", "a_b"} <= image.topics.keys()
        for before in history:
            changed, deleted = image.topic_changes_since(before)
            assert changed == [one for one in present.values() if one is not before.topics_by_id.get(one.topic_id)]
            assert deleted == [one for one in before.topics_by_id.values() if one.topic_id not in present]
        history.append(image)
