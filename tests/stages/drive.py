"""Drives the stages as `run` does, or as a worker does with ticks."""

from driftwarden.schemas.outputs import Alert, Reject, Status
from driftwarden.schemas.records import Origin, Output, Samples, Tick
from driftwarden.schemas.times import SECOND
from driftwarden.stages.diagnosis.stage import DiagnosisStage
from driftwarden.stages.drift.stage import DriftStage
from tests.stages.streams import at, settings

SENSORS = Origin("plant.sensors", 0, 0)


class Plant:
    """Both stages of one partition. With `restart`, they are saved and restored after every call."""

    def __init__(self, model=None, live=False, restart=False, **tables):
        self._made = settings(**tables).for_asset, lambda _: model
        self._live, self.restart = live, restart
        self._saved = [{}, {}]
        self.stages = self._new_stages()
        self.outputs, self.between = [], []
        self.now = at(10_000_000)
        self.sources = {"plant.sensors/0"}

    def _new_stages(self):
        return DriftStage(*self._made), DiagnosisStage(*self._made, self._live)

    def send(self, *records):
        for record in records:
            if self._live and isinstance(record, Samples):
                record.origin = record.origin or SENSORS
                self.sources.add(f"{record.origin.topic}/{record.origin.partition}")
            self._diagnose(self.stages[0].process([record]))
            if self.restart:
                self._start_again()
        return self

    def wait(self, seconds):
        for _ in range(seconds // 5):
            self.now += 5 * SECOND
            self.send(Tick(self.now, tuple(sorted(self.sources))))
        return self

    def finish(self):
        self._diagnose(self.stages[0].finish())
        return self

    def _diagnose(self, records):
        self.between += records
        self.outputs += [record for record in records if isinstance(record, Reject)]
        while records:
            results = self.stages[1].process(records)
            self.outputs += [record for record in results if isinstance(record, Output)]
            records = [record for record in results if not isinstance(record, Output)]

    def _start_again(self):
        old, self.stages = self.stages, self._new_stages()
        for before, after, saved in zip(old, self.stages, self._saved, strict=True):
            saved |= {key: before.save(key) for key in before.take_changed()}
            for key, blob in saved.items():
                after.restore(key, blob)

    def of(self, kind):
        return [record for record in self.outputs if isinstance(record, kind)]

    def steps(self, kind=None):
        """The raises and clears, as (kind, state)."""
        alerts = [alert for alert in self.of(Alert) if kind in (None, alert.kind)]
        return [(alert.kind, alert.state) for alert in alerts if alert.state != "updated"]

    @property
    def status(self):
        return self.of(Status)[-1]
