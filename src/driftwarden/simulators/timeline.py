"""When each drift of a machine is present, and the ground truth and labels that follow from it."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from driftwarden.schemas.records import NORMAL, Label
from driftwarden.schemas.times import to_datetime, to_micros
from driftwarden.schemas.truth import Truth
from driftwarden.simulators.scenario import Bearing, Compressor, Drift, Machine, Scenario, Tep
from driftwarden.simulators.tep.plant import DISTURBANCES

_TURNS = 10
"""How often a gradual drift comes and goes, staying longer each time, before it stays."""


class Spell(NamedTuple):
    """One occurrence of a drift, over the rows from `first` to before `stop`."""

    drift: Drift
    first: int
    stop: int
    ramp: int

    def strength(self, rows: np.ndarray) -> np.ndarray:
        """From 0 (absent) to 1, for each row number."""
        progress = np.minimum((rows - self.first + 1) / self.ramp, 1.0)
        if self.drift.type == "gradual":
            turn, phase = np.divmod((rows - self.first) * _TURNS / self.ramp, 1)
            progress = phase < (turn + 1) / (_TURNS + 1)
        return np.where((rows >= self.first) & (rows < self.stop), progress, 0.0)


def spells(machine: Machine) -> list[Spell]:
    """In order of their start."""
    found = []
    for drift in machine.drifts:
        at = machine.rows_in(drift.at)
        length = machine.rows_in(drift.length) if drift.length else machine.rows - at
        ramp = machine.rows_in(drift.ramp or length) if drift.type in ("gradual", "incremental") else 1
        every = machine.rows_in(drift.every or 2 * length)
        for first in range(at, machine.rows, every)[: drift.times if drift.type == "recurrent" else 1]:
            found.append(Spell(drift, first, min(first + length, machine.rows), ramp))
    return sorted(found, key=lambda spell: spell.first)


class Stretch:
    """Consecutive rows of a machine, and the drifts present in them."""

    def __init__(self, all_spells: list[Spell], first: int, stop: int) -> None:
        self.rows = np.arange(first, stop)
        self.drifts = [
            (spell.drift, spell.strength(self.rows))
            for spell in all_spells
            if spell.first < stop and spell.stop > first
        ]

    def blend(self, usual: Any, target: Callable[[Drift], Any]) -> np.ndarray:
        """A number or vector for each row: each drift in turn moves it to its target, unless that is None."""
        values = np.zeros((len(self.rows), *np.shape(usual))) + usual
        for drift, strength in self.drifts:
            if (goal := target(drift)) is not None:
                values += (strength * (goal - values).T).T
        return values

    def size(self, fault: str | None) -> np.ndarray:
        """For each row, how many times its usual size a fault has."""
        return self.blend(0.0, lambda d: None if d.fault != fault else 1.0 if d.size is None else d.size)

    def faults(self, usual: str = NORMAL) -> list[str]:
        """Each row's class: that of the latest fault present."""
        names = np.full(len(self.rows), usual, dtype=object)
        for drift, strength in self.drifts:
            if drift.fault:
                names[strength > 0] = NORMAL if drift.size == 0 else drift.fault
        return names.tolist()


def usual_class(machine: Machine) -> str:
    """The class of the rows that no drift touches."""
    return (machine.fault or NORMAL) if isinstance(machine, Bearing) and machine.size else NORMAL


def truth(scenario: Scenario) -> list[Truth]:
    """One entry for each occurrence of a drift. A sudden return of an earlier one is `recurrent`."""
    return [entry for machine in scenario.machines for entry in _truth_of(machine, to_micros(scenario.start))]


def late_labels(scenario: Scenario) -> list[Label]:
    """A work order for each fault, in the order in which they are reported."""
    if scenario.label_delay is None:
        return []
    labels = []
    for number, entry in enumerate(entry for entry in truth(scenario) if entry.label):
        start, end = to_micros(entry.start), to_micros(entry.end)
        reported = end + scenario.label_delay
        labels.append(Label(entry.asset, f"order-{number + 1}", entry.label, start, end, reported=reported))
    return sorted(labels, key=lambda label: label.reported or 0)


def _truth_of(machine: Machine, start: int) -> Iterator[Truth]:
    for asset in machine.assets:
        seen = {(None, None, None, None, 0)}  # a stream starts in concept 0
        for drift, first, stop, _ in spells(machine):
            change = (drift.fault, drift.size, drift.rpm, drift.load, drift.concept)
            drift_type = drift.type
            if drift_type in ("abrupt", "recurrent"):
                drift_type = "recurrent" if change in seen else "abrupt"
            seen.add(change)  # type: ignore[arg-type]
            label = NORMAL if drift.size == 0 else drift.fault or usual_class(machine)
            yield Truth(
                asset,
                to_datetime(start + first * machine.step),
                to_datetime(start + stop * machine.step - 1),
                drift_type,
                None if label == NORMAL else label,
                _describe(machine, drift),
            )


def _describe(machine: Machine, drift: Drift) -> str:
    if isinstance(machine, Tep | Compressor):
        fault = str(drift.fault)
        text = DISTURBANCES[fault].description if isinstance(machine, Tep) else fault.replace("_", " ")
        return text if drift.size is None else f"{text}, at {drift.size:g} times its usual size"
    parts = []
    if isinstance(machine, Bearing) and drift.fault:
        size = machine.size if drift.size is None else drift.size
        parts.append(f"{drift.fault.replace('_', ' ')} defect of {size:g} mm")
    for template, value in (
        ("{:g} rpm", drift.rpm),
        ("load {:g}", drift.load),
        ("concept {}", drift.concept),
    ):
        if value is not None:
            parts.append(template.format(value))
    return ", ".join(parts)
