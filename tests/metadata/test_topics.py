"""New partitions in a cluster where brokers are down or replicas are moving."""

from random import Random

import pytest

from ottla.metadata import topics
from ottla.protocol.errors import Refusal
from tests.metadata.rig import Rig


def test_new_partition_has_only_running_brokers_in_its_isr():
    rig = Rig()
    rig.fence(1)
    assert str(rig.create(1, 2, 3)) == "leader 2, isr 2 3"


def test_new_partition_needs_a_running_replica():
    rig = Rig()
    rig.fence(1, 2)
    with pytest.raises(Refusal, match=r"None of the brokers \[1, 2\] is running"):
        rig.create(1, 2)


def test_topic_that_grows_during_a_move_takes_the_number_of_replicas_it_is_moving_to():
    rig = Rig().create(1)
    rig.reassign(2, 3)
    rig.commit(topics.grow_topic, "t", 2, None, Random(0))
    assert len(rig.topic.partitions[1].replicas) == 2
