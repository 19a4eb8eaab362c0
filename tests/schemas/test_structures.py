from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import numpy as np
import pytest
from msgspec import Struct

from driftwarden.errors import StateError
from driftwarden.schemas.migrations import named
from driftwarden.schemas.records import Label, Origin
from driftwarden.schemas.state import pack, unpack
from driftwarden.schemas.stored import Array, from_state, require, stored, to_state


@stored(named("low", "high"))
class Band(NamedTuple):
    low: Annotated[np.ndarray, Array(float, "tags")]
    high: Annotated[np.ndarray, Array(float, "tags")]

    def check(self):
        require((self.low <= self.high).all(), "a band is upside down")


@stored()
class Pump(Struct):
    tags: tuple[str, ...]
    last: Annotated[np.ndarray | None, Array(np.float32, "tags")]
    bands: dict[str, list[Band]]
    label: Label | None = None


def pump():
    bands = {"running": [Band(np.zeros(2), np.ones(2))]}
    label = Label("pump", "1", "leak", np.int64(5), origin=Origin("labels", 0, 7))
    return Pump(("flow", "head"), np.ones(2, np.float32), bands, label)


def test_a_structure_comes_back_with_its_types():
    back = unpack("pump", pack("pump", pump()), Pump)
    assert (back.tags, back.label, back.last.tolist()) == (("flow", "head"), pump().label, [1, 1])
    assert type(back.bands["running"][0]) is Band
    assert pack("pump", back) == pack("pump", pump())


def test_a_field_is_added_through_a_migration():
    @stored(lambda old: old | {"stages": len(old["tags"])})
    class LaterPump(Pump):
        stages: int = 1

    later = unpack("pump", pack("pump", pump()), LaterPump)
    assert later.stages == 2
    later.stages = 5
    assert unpack("pump", pack("pump", later), LaterPump).stages == 5
    with pytest.raises(StateError, match="Pump has version 2, from a later release"):
        unpack("pump", pack("pump", later), Pump)


def test_a_part_is_migrated_whatever_the_version_of_the_whole():
    state = to_state(pump()) | {"bands": {"off": [[np.zeros(2), np.full(2, 3.0)]]}, "last": None}
    assert from_state(Pump, state).bands["off"][0].high.tolist() == [3, 3]


def test_derived_fields_are_not_stored():
    @stored()
    @dataclass
    class Tags:
        names: list[str]
        count: int = field(init=False)

        def __post_init__(self):
            self.count = len(self.names)

    assert to_state(Tags(["a"])) == {"names": ["a"]}
    assert from_state(Tags, {"names": ["a", "b"]}).count == 2


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"last": np.ones(3, np.float32)}, r"at last: the shape \(3,\)"),
        ({"last": np.ones(2)}, "at last: expected an array of float32"),
        ({"tags": [1, 2]}, "at tags: Expected `str`"),
        ({"speed": 3}, "unknown or missing field, speed"),
        ({"bands": {"off": [[np.zeros(2), np.zeros(3)]]}}, "at bands.high"),
        ({"bands": {"off": [[np.ones(2), np.zeros(2)]]}}, "upside down"),
        ({"bands": {"off": [[np.ones(2)]]}}, "at bands"),
    ],
)
def test_damage_is_named(change, words):
    with pytest.raises(StateError, match=words):
        from_state(Pump, to_state(pump()) | change)
