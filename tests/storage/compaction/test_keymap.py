"""The key map and its hash, compiled and as plain Python, against a dict and another implementation's answers."""

import importlib.util
import sys
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ottla.protocol import records
from ottla.protocol.records import build_records, parse_records
from ottla.storage.compaction import keyhash, keymap

SECRET = bytes(range(16))


def _plain_modules():
    with mock.patch.dict(sys.modules):
        for module in (records, keyhash, keymap):
            source = Path(module.__file__).with_name(module.__name__.rpartition(".")[2] + ".py")
            spec = importlib.util.spec_from_file_location(module.__name__, source)
            sys.modules[module.__name__] = plain = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(plain)
            yield plain


_, plain_keyhash, plain_keymap = _plain_modules()


@pytest.mark.parametrize("module", [keyhash, plain_keyhash], ids=["installed", "plain"])
@pytest.mark.parametrize(
    ("size", "expected"),  # From `openssl mac -macopt hexkey:000102030405060708090a0b0c0d0e0f SIPHASH`.
    [
        (0, "a3817f04ba25a8e66df67214c7550293"),
        (1, "da87c1d86b99af44347659119b22fc45"),
        (15, "5493e99933b0a8117e08ec0f97cfc3d9"),
        (16, "6ee2a4ca67b054bbfd3315bf85230577"),
    ],
)
def test_siphash_agrees_with_openssl(module, size, expected):
    hash_ = module.KeyHash(SECRET)
    hash_.siphash(b"??" + bytes(range(20)), 2, size)
    assert (hash_.high << 64 | hash_.low).to_bytes(16, "little").hex() == expected


@pytest.mark.parametrize("module", [keymap, plain_keymap], ids=["installed", "plain"])
@given(
    pairs=st.lists(st.tuples(st.none() | st.binary(max_size=1), st.sampled_from([None, b"value"])), max_size=70),
    room=st.integers(1, 40),
    drops_tombstones=st.booleans(),
)
def test_records_are_sifted_by_as_many_keys_as_fit(module, pairs, room, drops_tombstones):
    base = 2**40
    raw = [(delta, -delta, key, value, []) for delta, (key, value) in enumerate(pairs)]
    body, latest, learnt = memoryview(build_records(raw)), {}, len(raw)
    for delta, (key, _) in enumerate(pairs):
        if key is not None and key not in latest and len(latest) == room:
            learnt = delta
            break
        if key is not None:
            latest[key] = delta
    keys, position, kept = module.KeyMap(base, base + len(raw), 26 * (room + 1), SECRET), 0, []
    while (position := keys.learn(body, position, base)) < len(body):
        pass
    assert keys.end_offset == base + learnt

    position = 0
    while position < len(body):
        position, piece, count, highest, has_tombstone = keys.sift(body, position, base, drops_tombstones)
        kept += (part := parse_records(memoryview(piece), count))
        assert highest == max((record[1] for record in part), default=0)
        assert has_tombstone == any(record[3] is None for record in part)
    keys.close()
    is_dropped = {None: drops_tombstones, b"value": False}
    assert kept == [r for r in raw if r[0] >= learnt or (latest.get(r[2]) == r[0] and not is_dropped[r[3]])]


def test_offsets_too_far_apart_for_one_map_wait_for_the_next():
    keys, body = keymap.KeyMap(0, 2**33, 1000, SECRET), memoryview(build_records([(0, 0, b"key", b"", [])]))
    for offset in (2**32 - 1, 2**32):
        keys.learn(body, 0, offset)
    assert keys.end_offset == 2**32
