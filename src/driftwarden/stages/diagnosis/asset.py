"""One asset's way through the diagnosis stage: its rows are diagnosed, and its alerts posted."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from driftwarden.schemas.migrations import alerting as migrations
from driftwarden.schemas.outputs import Alert, Diagnosis, Reject, Status
from driftwarden.schemas.records import Command, Labelled, Record, Rows, Summary
from driftwarden.schemas.stored import stored
from driftwarden.schemas.times import to_micros
from driftwarden.stages.alerting.status import StatusBoard
from driftwarden.stages.assets import defect
from driftwarden.stages.diagnosis.faults import Faults, FaultsState
from driftwarden.stages.diagnosis.model import FaultModel
from driftwarden.stages.settings import AssetSettings

AssetRecord = Rows | Alert | Summary | Labelled | Command


@stored(migrations.diagnosis_from_1)
class DiagnosisState(Struct):
    faults: FaultsState
    board: StatusBoard
    failures: int = 0  # of the fault model, by a defect


class DiagnosisAsset:
    def __init__(
        self, asset: str, settings: AssetSettings, model: FaultModel | None, state: DiagnosisState | None
    ) -> None:
        self.state = state = state or DiagnosisState(
            FaultsState(), StatusBoard(Summary(asset, 0, "learning"))
        )
        self.board = state.board
        self._faults = Faults(asset, settings.diagnosis, settings.severity, model, state.faults)

    def take(self, record: AssetRecord, now: int | None) -> list[Record]:
        """`now` is the latest tick."""
        if isinstance(record, Rows):
            self.board.time = record.times.item(-1)
            return self._publish(self._diagnose(self._process, record), now)
        if isinstance(record, Alert):
            noticed = self._diagnose(self._faults.notice, record) if record.kind == "model_drift" else []
            return self._publish([record, *noticed], now)
        if isinstance(record, Labelled):
            return self._publish(self._diagnose(self._faults.learn, record), now)
        if isinstance(record, Summary):
            return [*self._publish(self.board.update(record), now), self._status(now)]
        if record.action == "shelve" and record.duration:
            self.board.shelf.until = record.time + record.duration
            return [self._status(now)]
        return self.unshelve(now)

    def _process(self, rows: Rows) -> list[Diagnosis | Alert]:
        return self._faults.process(rows, drifting="drift" in self.board.open)

    def _diagnose(
        self, step: Callable[[Any], list[Diagnosis | Alert]], record: Rows | Alert | Labelled
    ) -> Sequence[Diagnosis | Alert | Reject]:
        """A defect in the fault model costs its diagnoses only, and is reported ever more rarely."""
        try:
            return step(record)
        except Exception as error:
            failures = self.state.failures = self.state.failures + 1
            reason = f"rows were not diagnosed: {defect(error, record.asset, failures == 1)}"
            return [Reject(reason, asset=record.asset)] if failures.bit_count() == 1 else []

    def unshelve(self, now: int | None) -> list[Record]:
        return [*self.board.shelf.end(), self._status(now)]

    def _publish(self, found: Sequence[Diagnosis | Alert | Reject], now: int | None) -> list[Record]:
        results: list[Record] = []
        for record in found:
            if isinstance(record, Alert):
                results += self.board.post(record)
                results.append(
                    self._status(
                        now, None if record.kind == "silence" or record.late else to_micros(record.time)
                    )
                )
            else:
                results.append(record)
        return results

    def _status(self, now: int | None, time: int | None = None) -> Status:
        faults, failures = self._faults, self.state.failures
        notes = faults.notes()
        if failures:
            notes.append(f"Diagnosis has failed {failures:,} times: see the rejects.")
        time = self.board.time if time is None else time
        return self.board.status(time, now, notes, faults.coverage, faults.labelled_episodes)
