"""Rows of the small plant, one a minute, and ways to diagnose them."""

import numpy as np

from driftwarden.schemas.outputs import Alert, Diagnosis
from driftwarden.schemas.records import Labelled, Rows
from driftwarden.schemas.state import pack, unpack
from driftwarden.schemas.times import MINUTE, to_micros
from driftwarden.stages.diagnosis.faults import Faults, FaultsState
from driftwarden.stages.diagnosis.settings import DiagnosisSettings
from driftwarden.stages.settings import Severities
from tests.models.kernn.plant import TAGS, run, stack

NAMES = tuple(f"tag{number}" for number in range(TAGS))


def story(*parts, seed=0, start=0, labelled=False):
    """Each part is a class and its number of rows."""
    X, y, _ = stack([(label, run(label, rows, 1000 * seed + n)) for n, (label, rows) in enumerate(parts)])
    return Rows(
        "pump", NAMES, (start + np.arange(len(y))) * MINUTE, X, labels=y.tolist() if labelled else None
    )


def cut(rows, start, end=None):
    labels = rows.labels and rows.labels[start:end]
    labels = labels if labels and any(labels) else None
    return Rows(
        rows.asset,
        rows.tags,
        rows.times[start:end],
        rows.values[start:end],
        rows.after_gap and not start,
        labels,
    )


def label(id, name, rows, start, end):
    return Labelled(rows.asset, id, name, [cut(rows, start, end)])


class Pump(Faults):
    """In no drift episode, unless a test says so."""

    def process(self, rows, drifting=False):
        return super().process(rows, drifting)


def new_pump(model, state=None, **settings):
    severities = Severities(faults={"wear": 800})
    return Pump("pump", DiagnosisSettings(**settings), severities, model, state or FaultsState())


def saved(pump):
    return pack("faults", pump.state)


def restored(pump, model, **settings):
    return new_pump(model, unpack("faults", saved(pump), FaultsState), **settings)


def alerts(records):
    return [record for record in records if isinstance(record, Alert)]


def steps(records):
    return [(alert.state, alert.fault) for alert in alerts(records)]


def diagnoses(records):
    return [record for record in records if isinstance(record, Diagnosis)]


def row_of(time):
    return to_micros(time) // MINUTE
