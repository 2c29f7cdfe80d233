"""The stored form of the metadata."""

from random import Random

import pytest
from msgspec.structs import replace

from ottla.metadata import acls, brokers, groups, quotas, topics, users
from ottla.metadata.changes import (
    FORMAT,
    Draft,
    UnreadableMetadata,
    changes_to_build,
    decode_changes,
    encode_changes,
)
from ottla.metadata.image import NO_BROKER, Acl, ClusterImage, Credential, Policy, QuotaEntity
from ottla.protocol.messages.acls import AclFilter
from tests.metadata.rig import Rig

EVERY_ACL = AclFilter(1, None, 1, None, None, 1, 1)


@pytest.fixture
def rig():
    rig = Rig(4, "abab").create(1, 2, 3, min_isr=2)
    rig.reassign(1, 2, 4)
    rig.start(1, 2, 3)
    rig.tell_position(2, 0, 5)
    rig.fence(4)
    rig.commit(brokers.become_controller, 2, Policy(2))
    rig.commit(brokers.take_producer_ids)
    rig.commit(brokers.set_broker_overrides, NO_BROKER, {"leader.replication.throttled.rate": "5"})
    rig.commit(groups.set_group_overrides, "g", {"consumer.session.timeout.ms": "50000"})
    return rig


@pytest.fixture
def secured(rig):
    rig.commit(acls.add_acls, [Acl(2, "t", 3, "User:a", "*", 3, 3)])
    rig.commit(users.set_users, {"a": {1: Credential(b"salt", 4096, b"stored", b"server")}}, Random(0))
    rig.commit(quotas.set_quotas, {QuotaEntity("a", None): {"producer_byte_rate": 2**63 - 1}})


def test_snapshot_rebuilds_the_whole_image(rig, secured):
    blank = ClusterImage()
    assert all(getattr(rig.image, name) != getattr(blank, name) for name in blank.__struct_fields__)
    draft = Draft(replace(blank, revision=rig.image.revision - 1))
    for change in decode_changes(encode_changes(changes_to_build(rig.image))):
        draft.add(change)
    assert draft.image == rig.image


def test_draft_leaves_its_base_as_it_was(rig, secured):
    before = encode_changes(changes_to_build(rig.image))
    draft = Draft(rig.image)
    brokers.fence_broker(draft, 2, rig.epoch(2))
    brokers.set_broker_overrides(draft, NO_BROKER, {})
    groups.set_group_overrides(draft, "g", {})
    topics.delete_topic(draft, rig.topic)
    acls.remove_acls(draft, [EVERY_ACL])
    users.set_users(draft, {"a": {}}, Random(0))
    quotas.set_quotas(draft, {QuotaEntity("a", None): {}})
    assert not draft.image.acls | draft.image.users | draft.image.quotas
    assert encode_changes(changes_to_build(rig.image)) == before


def test_older_format_is_written_until_a_group_has_settings(rig):
    assert encode_changes(changes_to_build(rig.image))[0] == 2
    rig.commit(groups.set_group_overrides, "g", {})
    assert encode_changes(changes_to_build(rig.image))[0] == 1


def test_acls_users_and_quotas_are_each_written_in_a_format_that_older_releases_refuse(rig, secured):
    plain = replace(rig.image, acls={}, users={}, decoy_key=b"", quotas={})
    for names in (["acls"], ["users", "decoy_key"], ["quotas"]):
        image = replace(plain, **{name: getattr(rig.image, name) for name in names})
        assert encode_changes(changes_to_build(image))[0] == 3


def test_newer_format_is_refused():
    with pytest.raises(UnreadableMetadata, match="Upgrade Ottla"):
        decode_changes(bytes([FORMAT + 1]) + encode_changes([])[1:])


def test_payload_cut_anywhere_is_refused(rig, secured):
    payload = encode_changes(changes_to_build(rig.image))
    for size in range(len(payload)):
        with pytest.raises(UnreadableMetadata, match="damaged"):
            decode_changes(payload[:size])
