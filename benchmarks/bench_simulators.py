"""The simulators: their speed, their likeness to public plant data, and what the pipeline finds."""

import tempfile
from collections import deque
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from river.datasets import synth

from benchmarks.harness import cpu_seconds, data_folder, table
from driftwarden.schemas.outputs import Alert, Status
from driftwarden.schemas.times import SECOND
from driftwarden.simulators import stream, truth
from driftwarden.simulators.presets import preset
from driftwarden.simulators.scenario import Bearing, Compressor, Drift, Scenario, Tep
from driftwarden.simulators.scoring import score
from driftwarden.simulators.tep.plant import DISTURBANCES
from driftwarden.simulators.tep.tags import TAGS
from driftwarden.simulators.writing import suffixes, write_stream
from driftwarden.stages.chain import Chain
from driftwarden.stages.healthy_range import HealthyRange
from driftwarden.stages.settings import AssetSettings, DriftSettings

SEED = 2718  # not one that the detector was developed on
TYPES = ("abrupt", "incremental", "recurrent")
FAULT_KINDS = {
    "Step": (1, 2, 4, 5, 6, 7),
    "Random variation": (8, 10, 11, 12),
    "Slow drift": (13,),
    "Sticking valve": (14,),
}


def speed():
    peers = {
        "sea": synth.SEA(noise=0.1, seed=0),
        "hyperplane": synth.Hyperplane(seed=0, n_features=10),
        "randomtree": synth.RandomTree(1, 1, n_classes=6, n_num_features=10, n_cat_features=0),
    }
    cases = [(name, preset(name, rows=100_000)) for name in ("tep", "compressor", *peers)]
    cases.append(("tep, 1,000 assets", preset("tep", assets=1000, rows=300)))
    cases.append(("bearing, seconds at 102.4 kHz", (Bearing("rig", length=100, fault="inner_race"),)))
    deque(stream(Scenario(preset("tep"))), 0)
    rows = []
    for name, machines in cases:
        scenario = Scenario(machines)
        count = sum(m.rows * (m.step / SECOND if isinstance(m, Bearing) else 1) for m in machines)
        ours = count / cpu_seconds(lambda s=scenario: deque(stream(s), 0))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"stream{suffixes(scenario)[0]}"
            written = count / cpu_seconds(lambda s=scenario, path=path: write_stream(path, s, stream(s)))
        peer = peers.get(name)
        theirs = peer and 20_000 / cpu_seconds(lambda peer=peer: deque(peer.take(20_000), 0))
        rows.append([name, round(ours), round(written), theirs, theirs and round(ours / theirs, 1)])
    header = ["Stream", "In Python", "To a file", "river, in Python", "Ratio"]
    table("Speed", "Rows per CPU-second, with the kernel compiled.", header, rows)


def plant(length, *drifts):
    return np.vstack([b.values for b in stream(Scenario((Tep("a", length=length, drifts=drifts),), SEED))])


def autocorrelation(rows, lag):
    return np.array([np.corrcoef(tag[lag:], tag[:-lag])[0, 1] for tag in rows.T])


def likeness():
    folder = data_folder() / "tep"
    unseen, fitted = np.loadtxt(folder / "d00.dat").T, np.loadtxt(folder / "d00_te.dat")
    ours, pairs = plant(len(fitted)), np.triu_indices(len(TAGS), 1)
    measures = {
        "Standard deviation (log)": lambda rows: np.log(rows.std(axis=0)),
        **{
            f"Autocorrelation at lag {lag}": lambda rows, lag=lag: autocorrelation(rows, lag)
            for lag in (1, 5, 20)
        },
        "Correlation between tags": lambda rows: np.corrcoef(rows.T)[pairs],
    }
    table(
        "The healthy plant beside the public files",
        "Mean absolute difference from `d00.dat` of the Tennessee Eastman files (Downs and Vogel; Russell, "
        "Chiang and Braatz). The model was fitted to the `_te` files only. The other public run shows how "
        "far two runs of the original differ.",
        ["Measure", "Simulated", "`d00_te.dat`"],
        [
            [name, *(round(np.abs(measure(rows) - measure(unseen)).mean(), 3) for rows in (ours, fitted))]
            for name, measure in measures.items()
        ],
    )

    def signature(rows):
        return np.sqrt(np.mean(((rows - fitted.mean(axis=0)) / fitted.std(axis=0)) ** 2, axis=0))

    rows, names = [], [tag.name for tag in TAGS.values()]
    for number, fault in enumerate(DISTURBANCES, 1):
        public = signature(np.loadtxt(folder / f"d{number:02d}.dat"))
        simulated = signature(plant(480, Drift(0, fault=fault)))
        again = signature(np.loadtxt(folder / f"d{number:02d}_te.dat")[160:640])
        alike = [round(np.corrcoef(np.log(public), np.log(other))[0, 1], 2) for other in (simulated, again)]
        top = public.argmax()
        rows.append([fault, *alike, names[top], round(public[top], 1), round(simulated[top], 1)])
    table(
        "Fault signatures beside the public files",
        "A signature is each tag's root mean square distance from healthy running, in healthy standard "
        "deviations, over a fault's first day. Likeness is the correlation of its logarithm with that of "
        "`dNN.dat`. Faults 3, 9 and 15 have almost no signature, in the original too.",
        ["Fault", "Likeness", "Likeness of `dNN_te.dat`", "Most moved tag", "Public", "Simulated"],
        rows,
    )


def scored(machines, seed=SEED, baseline="365d"):
    scenario, settings = Scenario(tuple(machines), seed), AssetSettings()
    if isinstance(machines[0], Compressor):
        settings = AssetSettings(
            drift=DriftSettings(HealthyRange(baseline), conditions=Compressor.conditions)
        )
    chain, outputs = Chain(lambda _: settings, lambda _: None), []
    for record in stream(scenario):
        outputs += chain.process([record])
    outputs += chain.finish()
    watched = {
        one.asset: (one.watched_since or one.time, one.time) for one in outputs if isinstance(one, Status)
    }
    return score(truth(scenario), [one for one in outputs if isinstance(one, Alert)], watched=watched)


def detection():
    plants = preset("tep", SEED, assets=300)
    rigs = [replace(rig, rate=12_800) for rig in preset("bearing", SEED, assets=20)]
    compressors = preset("compressor", SEED, assets=6)
    rows, outcomes = [], []
    for name, machines in (
        ("300 plants", plants),
        ("6 compressors", compressors),
        ("20 rigs at 12.8 kHz", rigs),
        ("2 rigs at 102.4 kHz", preset("bearing", SEED, 2)),
    ):
        result = scored(machines)
        outcomes += result.outcomes
        shares = 100 * result.found / result.events, 100 * result.typed_right / max(result.typed, 1)
        delay = result.median_delay * SECOND / machines[0].step
        rows.append(
            [name, result.events, *(round(share, 1) for share in shares), delay, result.false_episodes]
        )
    table(
        "Drifts that the pipeline finds",
        "The `tep`, `compressor` and `bearing` presets through the stages of `run`, with default settings, "
        "but for the compressors' conditions and their baseline of a year. Each has "
        "an abrupt, an incremental and a recurrent drift. A raise after a drift has ended counts as false, "
        "even while the plant is still settling.",
        ["Machines", "Drifts", "Found, %", "Typed right, %", "Median delay, rows", "False episodes"],
        rows,
    )
    rows = []
    for kind, numbers in FAULT_KINDS.items():
        own = [one for one in outcomes if one.truth.label in [f"idv{number}" for number in numbers]]
        groups = [[one.is_typed_right for one in own if one.truth.drift_type == name] for name in TYPES]
        rows.append([kind, *(f"{group.count(True)} of {len(group)}" for group in groups)])
    table(
        "The plants' drifts typed right, by kind of fault",
        "The truth says how a disturbance was switched on. Where the disturbance itself wanders for hours, "
        "or the plant answers slowly, the tags need not show that.",
        ["Kind", *map(str.capitalize, TYPES)],
        rows,
    )
    rows = []
    air = [replace(compressor, drifts=()) for compressor in compressors[:3]]
    for name, machines, *baseline in (
        ("60 plants", [replace(plant, length=15_000, drifts=()) for plant in plants[:60]]),
        ("3 compressors, after a year's baseline", air),
        ("3 compressors, after January alone", air, "30d"),
        ("5 rigs at 12.8 kHz", [replace(rig, length=7700, drifts=()) for rig in rigs[:5]]),
    ):
        result = scored(machines, SEED + 1, *baseline)
        rows.append([name, result.healthy_asset_months, result.false_episodes])
    table(
        "Healthy machines",
        "The default budget is one false episode per asset-month. The rigs' hours can show a breach of it, "
        "but cannot confirm it.",
        ["Machines", "Asset-months watched", "False episodes"],
        rows,
    )


if __name__ == "__main__":
    speed()
    likeness()
    detection()
