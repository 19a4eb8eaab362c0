"""The machines that `simulate` knows by name. The first three draw their faults from the seed."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from driftwarden.errors import UserError
from driftwarden.schemas.records import NORMAL
from driftwarden.schemas.times import SECOND, Duration
from driftwarden.simulators.scenario import (
    AnyMachine,
    Bearing,
    Compressor,
    Drift,
    Hyperplane,
    Mixture,
    RandomTree,
    Sea,
    Tep,
)

VISIBLE_FAULTS = tuple(fault for fault in Tep.faults if fault not in ("idv3", "idv9", "idv15"))
"""Without the three that the controllers hide, in the original plant too."""

SEVERITIES = (0.2, 0.4, 0.6)
_SHORT_RECORD = Duration(SECOND // 2)
_SNAPSHOTS = Duration(10 * SECOND)


def preset(name: str, seed: int = 0, assets: int = 1, rows: int | None = None) -> tuple[AnyMachine, ...]:
    """`assets` of each of the preset's machines. With more `rows` than usual the drifts spread out."""
    machines = []
    for number in range(assets):
        for machine in PRESETS[name](np.random.default_rng([seed, number])):
            own_name = machine.name if assets == 1 else f"{machine.name}-{number + 1}"
            machines.append(replace(_resized(machine, rows or machine.rows), name=own_name))
    return tuple(machines)


def training_runs(machine: AnyMachine) -> tuple[AnyMachine, ...]:
    """A long healthy run, and three short ones under each fault."""
    healthy = replace(machine, name=NORMAL, count=1, drifts=())
    if isinstance(healthy, Tep):
        faulty = [
            replace(healthy, name=f, count=3, length=300, drifts=(Drift(0, fault=f),)) for f in VISIBLE_FAULTS
        ]
        return replace(healthy, length=2000), *faulty
    if isinstance(healthy, Bearing):
        runs = [
            replace(healthy, name=f"{fault}-{size}", length=50, fault=fault, size=size)
            for fault in Bearing.faults
            for size in SEVERITIES
        ]
        return replace(healthy, length=500, fault=None), *runs
    raise UserError("only process and bearing machines have faults to train on")


def _resized(machine: AnyMachine, rows: int) -> AnyMachine:
    factor = max(rows / machine.rows, 1)

    def stretched(drift: Drift) -> Drift:
        spans = {key: getattr(drift, key) for key in ("at", "length", "ramp", "every")}
        return replace(drift, **{key: round(span * factor) for key, span in spans.items() if span})

    drifts = tuple(stretched(drift) for drift in machine.drifts if int(drift.at) < rows)
    return replace(machine, length=rows, drifts=drifts)


def _tep(rng: np.random.Generator) -> list[AnyMachine]:
    sudden = str(rng.choice([fault for fault in VISIBLE_FAULTS if fault != "idv13"]))
    slow = str(rng.choice([fault for fault in VISIBLE_FAULTS if fault != sudden]))
    drifts = (
        Drift(int(rng.integers(650, 750)), "recurrent", length=250, every=1750, fault=sudden),
        Drift(int(rng.integers(1450, 1550)), "incremental", length=400, ramp=300, fault=slow),
    )
    return [Tep("plant", length=3000, drifts=drifts)]


def _compressor(rng: np.random.Generator) -> list[AnyMachine]:
    day, slow = 144, str(rng.choice(["fouled_cooler", "worn_rotors"]))
    first, second = (int(rng.integers(start * day, (start + 10) * day)) for start in (515, 575))
    drifts = (
        Drift(first, "recurrent", length=7 * day, every=150 * day, fault="hot_bearing"),
        Drift(second, "incremental", length=40 * day, fault=slow),
    )
    return [Compressor("compressor", length=730 * day, drifts=drifts)]


def _bearing(rng: np.random.Generator) -> list[AnyMachine]:
    sudden, slow = rng.permutation(Bearing.faults)[:2].tolist()
    sizes = rng.choice(SEVERITIES, 2).tolist()
    drifts = (
        Drift(int(rng.integers(550, 580)), "recurrent", length=80, every=530, fault=sudden, size=sizes[0]),
        Drift(int(rng.integers(760, 790)), "incremental", length=200, fault=slow, size=sizes[1]),
    )
    return [Bearing("rig", length=1200, rpm=1500, record=_SHORT_RECORD, drifts=drifts)]


def _table_4(_: np.random.Generator) -> list[AnyMachine]:
    speeds = enumerate(pairwise(range(100, 351, 50)))
    return [
        _hhu(f"load-{load}", Drift(600, rpm=after), rpm=before, load=load) for load, (before, after) in speeds
    ]


def _table_5(_: np.random.Generator) -> list[AnyMachine]:
    return [
        _hhu(f"{before}mm-to-{after}mm", Drift(600, fault="inner_race", size=after), size=before)
        for before, after in pairwise(SEVERITIES)
    ]


def _hhu(name: str, drift: Drift, rpm: float = 200, load: float = 2, size: float = 0.4) -> Bearing:
    """Samples of 204,800 points from a bearing with an inner race defect."""
    return Bearing(name, 1, 700, _SNAPSHOTS, (drift,), rpm=rpm, load=load, fault="inner_race", size=size)


def _sea(_: np.random.Generator) -> list[AnyMachine]:
    return [Sea("sea", length=100_000, drifts=tuple(Drift(25_000 * n, concept=n) for n in (1, 2, 3)))]


def _hyperplane(_: np.random.Generator) -> list[AnyMachine]:
    return [Hyperplane("hyperplane", length=100_000, drifts=(Drift(25_000, "incremental", concept=1),))]


def _random_tree(_: np.random.Generator) -> list[AnyMachine]:
    drifts = tuple(Drift(6250 * n, concept=n % 4) for n in range(1, 16))
    return [RandomTree("random-tree", length=100_000, drifts=drifts)]


def _table_1(_: np.random.Generator) -> list[AnyMachine]:
    drifts = Drift(1250, "incremental", ramp=500, concept=1), Drift(2550, concept=2)
    return [Mixture("table1", length=4000, drifts=drifts)]


PRESETS: dict[str, Callable[[np.random.Generator], list[AnyMachine]]] = {
    "tep": _tep,
    "compressor": _compressor,
    "bearing": _bearing,
    "table4": _table_4,
    "table5": _table_5,
    "sea": _sea,
    "hyperplane": _hyperplane,
    "randomtree": _random_tree,
    "table1": _table_1,
}
