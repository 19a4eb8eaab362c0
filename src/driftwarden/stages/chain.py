"""Both stateful stages in one process, with no broker between them."""

from collections.abc import Sequence

from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Record, Rows
from driftwarden.stages.diagnosis.stage import DiagnosisStage
from driftwarden.stages.drift.stage import DriftStage
from driftwarden.stages.settings import ModelFor, SettingsFor


class Chain:
    def __init__(self, settings_for: SettingsFor, models: ModelFor, with_rows: bool = False) -> None:
        """`with_rows` puts the assembled rows before the outputs that came of them."""
        self.drift = DriftStage(settings_for, models)
        self.diagnosis = DiagnosisStage(settings_for, models, live=False)
        self._passed = Rows | Reject if with_rows else Reject

    def process(self, records: Sequence[Record]) -> list[Record]:
        """Gives what a worker would publish: alerts, diagnoses, status and rejects."""
        return self._diagnose(self.drift.process(records))

    def finish(self, watched: Sequence[tuple[int, int]] | None = None) -> list[Record]:
        return self._diagnose(self.drift.finish(watched))

    def _diagnose(self, records: list[Record]) -> list[Record]:
        passed = [record for record in records if isinstance(record, self._passed)]
        return [*passed, *self.diagnosis.process(records)]
