"""One asset's way through the diagnosis stage: fault classes, its open episodes, shelving and status."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec

from driftwarden.schemas.outputs import Alert, Diagnosis, Health, Kind, Reject, Status, stable_id
from driftwarden.schemas.records import Command, Condition, Labelled, Record, Rows
from driftwarden.schemas.state import State
from driftwarden.schemas.stored import from_state, to_state
from driftwarden.schemas.times import to_datetime, to_micros
from driftwarden.stages.alerting.shelf import Shelf
from driftwarden.stages.assets import defect
from driftwarden.stages.diagnosis.faults import Faults, FaultsState
from driftwarden.stages.diagnosis.model import FaultModel
from driftwarden.stages.settings import AssetSettings

_NO_ALARM = 1
_HEALTH: dict[Kind, Health] = {  # the first of these that is open is the asset's state
    "silence": "silent",
    "fault": "fault",
    "drift": "drift",
    "sensor": "sensor",
    "model_drift": "model_drift",
}


class DiagnosisAsset:
    def __init__(self, asset: str, settings: AssetSettings, model: FaultModel | None) -> None:
        self._open_faults = partial(Faults, asset, settings.diagnosis, settings.severity, model)
        self._faults = self._open_faults(FaultsState())
        self._condition = Condition(asset, 0, "learning")
        self._time = 0
        self._shelf = Shelf()
        self._failures = 0
        self.open: dict[Kind, Alert] = {}  # the latest alert of each open episode

    @property
    def is_replay(self) -> bool:
        return self._condition.replay

    def take(self, record: Rows | Alert | Condition | Labelled | Command, now: int | None) -> list[Record]:
        """`now` is the latest tick."""
        if isinstance(record, Rows):
            self._time = int(record.times[-1])
            return self._publish(
                self._diagnose(lambda rows: self._faults.process(rows, "drift" in self.open), record), now
            )
        if isinstance(record, Alert):
            noticed = self._diagnose(self._faults.notice, record) if record.kind == "model_drift" else []
            return self._publish([record, *noticed], now)
        if isinstance(record, Labelled):
            return self._publish(self._diagnose(self._faults.learn, record), now)
        if isinstance(record, Condition):
            started_afresh = record.rows < self._condition.rows
            self._condition, self._time = record, record.time
            if started_afresh:
                lost = [_reset(alert) for alert in self.open.values() if alert.kind != "fault"]
                return [*self._publish(lost, now), self._status(now)]
        elif record.action == "shelve" and record.duration:
            self._shelf.until = record.time + record.duration
        else:
            return self.unshelve(now)
        return [self._status(now)]

    def _diagnose(
        self, step: Callable[[Any], list[Diagnosis | Alert]], record: Rows | Alert | Labelled
    ) -> Sequence[Diagnosis | Alert | Reject]:
        """A defect in the fault model costs its diagnoses only, and is reported ever more rarely."""
        try:
            return step(record)
        except Exception as error:
            self._failures += 1
            reason = f"rows were not diagnosed: {defect(error, record.asset, self._failures == 1)}"
            return [Reject(reason, asset=record.asset)] if self._failures.bit_count() == 1 else []

    def shelving_ends(self, now: int) -> bool:
        return self._shelf.until is not None and self._shelf.until <= now

    def unshelve(self, now: int | None) -> list[Record]:
        return [*self._shelf.end(), self._status(now)]

    def _publish(self, found: Sequence[Diagnosis | Alert | Reject], now: int | None) -> list[Record]:
        results: list[Record] = []
        for record in found:
            if not isinstance(record, Alert):
                results.append(record)
                continue
            if record.state == "cleared":
                self.open.pop(record.kind, None)
            else:
                self.open[record.kind] = record
            if not self._shelf.holds(record):
                results.append(record)
            results.append(self._status(now, None if record.kind == "silence" else to_micros(record.time)))
        return results

    def _status(self, now: int | None, time: int | None = None) -> Status:
        condition, notes = self._condition, [*self._condition.notes, *self._faults.notes()]
        if self._failures:
            notes.append(f"Diagnosis has failed {self._failures:,} times: see the rejects.")
        kinds = [kind for kind in _HEALTH if kind in self.open]
        severity = max((alert.severity for alert in self.open.values()), default=_NO_ALARM)
        state: Health
        if kinds:
            state, message = _HEALTH[kinds[0]], self.open[kinds[0]].message
        elif condition.phase == "learning":
            state, message = "learning", notes.pop(0) if condition.notes else "Learning the baseline."
        elif condition.phase == "off":
            state, message = "off", "The machine is off, so detection is paused."
        else:
            state, message = "healthy", "Behaves as in its baseline."
        until = None if self._shelf.until is None else to_datetime(self._shelf.until)
        if until:
            severity, message = _NO_ALARM, f"Shelved until {until:%Y-%m-%d %H:%M} UTC. {message}"
        return Status(
            asset=condition.asset,
            time=to_datetime(self._time if time is None else time),
            state=state,
            severity=severity,
            message=message,
            fault=self.open["fault"].fault if "fault" in self.open else None,
            heartbeat=None if now is None else to_datetime(now),
            replay=condition.replay,
            shelved_until=until,
            open_episodes=kinds,
            rows=condition.rows,
            dropped=condition.dropped,
            masked=list(condition.masked),
            accuracy=condition.accuracy,
            coverage=self._faults.coverage,
            labelled_episodes=self._faults.labelled_episodes,
            notes=notes,
            watched_since=None if condition.watched_since is None else to_datetime(condition.watched_since),
        )

    def state(self) -> State:
        plain = msgspec.to_builtins(
            {"condition": self._condition, "open": self.open, "failures": self._failures}
        )
        return {
            "faults": to_state(self._faults.state),
            "shelf": self._shelf.state(),
            "time": self._time,
            **plain,
        }

    def restore(self, state: State) -> None:
        self._faults = self._open_faults(from_state(FaultsState, state["faults"]))
        self._shelf.restore(state["shelf"])
        self._time, self._failures = state["time"], state["failures"]
        self._condition = msgspec.convert(state["condition"], Condition)
        self.open = msgspec.convert(state["open"], dict[Kind, Alert])


def _reset(alert: Alert) -> Alert:
    """The clear of an episode that the drift stage no longer knows."""
    return msgspec.structs.replace(
        alert,
        id=stable_id(alert.id, "reset"),
        state="cleared",
        reason="reset",
        message="The asset was started afresh, and this episode is no longer followed.",
    )
