"""A small simulated plant, what a file run makes of it, and how to compare a live run with that."""

import json
from functools import cache

import msgspec
import numpy as np

from driftwarden.pipeline.settings import settings_from
from driftwarden.schemas.outputs import Alert, Diagnosis
from driftwarden.schemas.records import NORMAL, Rows, Samples
from driftwarden.schemas.times import MINUTE, iso
from driftwarden.stages.chain import Chain
from driftwarden.stages.diagnosis.model import FaultModel

TAGS = ("current", "pressure", "flow", "temperature")
BASELINE = 200
CONFIG = {"drift": {"baseline": BASELINE}}
START = 1_700_000_040_000_000
FAULTS = {"leak": (0, -9, 7, 0), "rub": (8, 0, 0, 9)}


def recording(assets, rows, seed=0, name="pump"):
    """After its baseline each asset has a fault now and then, so a lost row or a new warm-up would show."""
    random = np.random.default_rng(seed)
    records = []
    for number in range(assets):
        values = random.normal(size=(rows, len(TAGS)))
        for start in range(BASELINE + 20 + int(random.integers(40)), rows, 190):
            values[start : start + 60] += FAULTS[random.choice(list(FAULTS))]
        records.append(Samples(f"{name}-{number}", TAGS, START + np.arange(rows) * MINUTE, values.round(4)))
    return records


@cache
def fault_model():
    random = np.random.default_rng(1)
    classes = [(NORMAL, 0, 500), *((name, shift, 120) for name, shift in FAULTS.items())]
    runs = [
        Rows("rig", TAGS, START + np.arange(rows) * MINUTE, values, labels=[name] * rows)
        for name, shift, rows in classes
        for values in random.normal(size=(2, rows, len(TAGS))) + shift
    ]
    return FaultModel.fit(runs, settings_from({}).diagnosis, None)


def json_messages(records):
    """One (key, value) for each row, in time order."""
    rows = [
        (time, one.asset, dict(zip(one.tags, values, strict=True)))
        for one in records
        for time, values in zip(one.times.tolist(), one.values.tolist(), strict=True)
    ]
    return [
        (asset.encode(), json.dumps({"asset": asset, "time": iso(time), "values": values}).encode())
        for time, asset, values in sorted(rows, key=lambda row: row[0])
    ]


def file_run(records, model=None, config=CONFIG):
    """The lines of alerts and diagnoses, by id."""
    chain = Chain(settings_from(config).for_asset, lambda _: model)
    outputs = chain.process(records) + chain.finish()
    lines = by_id(msgspec.json.encode(one) for one in outputs if isinstance(one, Alert | Diagnosis))
    assert {json.loads(line)["asset"] for line in lines.values()} == {one.asset for one in records}
    return lines


def by_id(lines):
    """A repeat must be the same to the byte. Silence is left out, as files have no wall clock."""
    found = {}
    for line in lines:
        record = json.loads(line)
        if record.get("kind") != "silence":
            assert found.setdefault(record["id"], line) == line
    return found
