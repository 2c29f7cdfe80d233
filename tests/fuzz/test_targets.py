"""The targets pass on their seeds and on every input that once broke them. This needs no atheris."""

import importlib

import pytest

from ottla.broker.routes import ROUTES
from ottla.protocol.compression import Compression
from tests.fuzz.findings import findings
from tests.fuzz.folders import STORIES
from tests.fuzz.targets import NAMES

REACHED_BY_SEEDS = {
    "requests": {f"read {route.api.name} {version:2}" for route in ROUTES.values() for version in route.api.versions},
    "batches": {f"codec {codec.value}: stored" for codec in Compression},
    "recovery": {f"folder {number}: opens whole" for number in range(len(STORIES))},
}


def target_named(name):
    return importlib.import_module(f"tests.fuzz.targets.{name}")


@pytest.mark.parametrize("name", NAMES)
def test_seeds_pass_and_are_not_all_turned_away(name):
    target = target_named(name)
    assert {target.check(seed) for seed in [b"", *target.seeds()]} >= REACHED_BY_SEEDS[name]


@pytest.mark.parametrize("path", [path for name in NAMES for path in findings(name)], ids=lambda path: path.name)
def test_past_finding_stays_fixed(path):
    target_named(path.parent.name).check(path.read_bytes())


def test_plain_build_is_a_second_one_and_leaves_the_first_in_place():
    installed, plain = target_named("batches").BUILDS
    assert installed.records is importlib.import_module("ottla.protocol.records") is not plain.records
    assert all(module.__file__.endswith(".py") for module in vars(plain).values())
    assert plain.keymap.Cursor is plain.records.Cursor
