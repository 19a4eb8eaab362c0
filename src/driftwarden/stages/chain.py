"""Both stateful stages in one process, with no broker between them."""

from collections.abc import Callable, Sequence

from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Record, Rows
from driftwarden.stages.diagnosis import DiagnosisStage
from driftwarden.stages.drift import DriftStage
from driftwarden.stages.settings import ModelFor, SettingsFor


class Chain:
    def __init__(
        self,
        settings_for: SettingsFor,
        models: ModelFor,
        observe: Callable[[list[Record]], None] | None = None,
    ) -> None:
        """`observe` sees the assembled rows as well as the outputs."""
        self.drift = DriftStage(settings_for, models)
        self.diagnosis = DiagnosisStage(settings_for, models, live=False)
        self._observe = observe

    def process(self, records: Sequence[Record]) -> list[Record]:
        """Gives what a worker would publish: alerts, diagnoses, status and rejects."""
        return self._diagnose(self.drift.process(records))

    def finish(self) -> list[Record]:
        return self._diagnose(self.drift.finish())

    def _diagnose(self, records: list[Record]) -> list[Record]:
        outputs = [record for record in records if isinstance(record, Reject)] + self.diagnosis.process(
            records
        )
        if self._observe:
            self._observe([*(record for record in records if isinstance(record, Rows)), *outputs])
        return outputs
