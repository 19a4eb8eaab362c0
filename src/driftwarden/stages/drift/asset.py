"""One asset's way through the drift stage: updates, rows, sensor health, then the models and labels."""

from collections.abc import Sequence

import numpy as np

from driftwarden.errors import UserError
from driftwarden.schemas.outputs import Alert
from driftwarden.schemas.records import (
    Command,
    Condition,
    Input,
    Label,
    Phase,
    Record,
    Rows,
    Samples,
    Tick,
    Waveform,
)
from driftwarden.schemas.state import State
from driftwarden.schemas.stored import from_state, to_state
from driftwarden.schemas.times import MINUTE, SECOND, iso, to_micros
from driftwarden.stages.alerting.silence import SilenceAlerts
from driftwarden.stages.assembly.arrivals import Arrivals
from driftwarden.stages.assembly.assembler import Assembler, Stretch
from driftwarden.stages.assembly.waveforms import WaveformWindows
from driftwarden.stages.cuts import cut, interleave
from driftwarden.stages.diagnosis.model import FaultModel
from driftwarden.stages.drift.detectors import Detectors
from driftwarden.stages.drift.healthy_rows import DEFAULT_ROWS
from driftwarden.stages.drift.model_drift import ModelDrift
from driftwarden.stages.labels.book import LabelBook, LabelBookState
from driftwarden.stages.sensors.sensors import Sensors
from driftwarden.stages.settings import AssetSettings

HEARTBEAT = 30 * SECOND
_ACCEPTED_ROWS = 512
_LABEL_PATIENCE = MINUTE  # how long a label waits for its asset's first samples


class DriftAsset:
    def __init__(self, asset: str, settings: AssetSettings, model: FaultModel | None) -> None:
        self._asset, self._settings, self._has_model = asset, settings, model is not None
        self._arrivals = Arrivals()
        self._windows = WaveformWindows(asset, settings.vibration)
        self._assembler = Assembler(asset, settings.rows)
        self._labels = LabelBook(asset, settings.drift.history_kib << 10, LabelBookState())
        healthy = model.healthy if model else None
        self._sensors = Sensors(asset, settings, 0 if healthy else DEFAULT_ROWS)
        self.drift = Detectors(asset, settings, healthy, self._labels, self._sensors)
        self._silence = SilenceAlerts(asset, settings)
        self._forest: ModelDrift | None = None
        self._replay: bool | None = None  # None before the first samples
        self._time = 0  # of the last row, or before that of the first update
        self._rows = 0
        self.failures = 0  # records lost to a defect
        self.is_failing = False  # no row has passed since the last of them
        self._watched_since: int | None = None
        self._beat = 0  # the tick of the last heartbeat, or the first that found only labels

    @property
    def is_idle(self) -> bool:
        """Only labels or commands have named this asset, and they have been answered."""
        return self._replay is None and not self._labels.is_waiting

    def take(self, record: Input) -> list[Record]:
        if isinstance(record, Label):
            self._labels.add(record)
            return self._apply_labels() if self._rows else []
        if isinstance(record, Command):
            return self._obey(record)
        if isinstance(record, Samples) and not len(record.times):
            return []
        if record.replay and self._replay is False:
            raise UserError("this asset is live, so it takes no replay: use another namespace")
        blocks = self._windows.push(record) if isinstance(record, Waveform) else [record]
        results: list[Record] = []
        if self._replay != record.replay:
            if self._replay is None:
                self._time = record.start if isinstance(record, Waveform) else int(record.times[0])
            self._replay = record.replay
            results.append(self._condition())
        self._arrivals.heard(record.origin)
        for samples in blocks:
            results += self._assemble(self._arrivals.admit(samples))
        return results

    def _obey(self, command: Command) -> list[Record]:
        if self._replay is None:
            raise UserError(f"cannot {command.action}: no samples of this asset have arrived")
        if command.action in ("shelve", "unshelve"):
            return [command]
        if command.action == "accept":
            alerts = self.drift.accept(command, self._time)
        else:
            if self.drift.accepting is None:
                self._labels.undo_accept()
            alerts = self.drift.undo_accept(self._time)
        self._teach_accepted(alerts)
        return [*alerts, *self._apply_labels(), self._condition()]

    def _teach_accepted(self, found: Sequence[Record]) -> None:
        """The fault classes would otherwise find the new normal unfamiliar."""
        if any(isinstance(alert, Alert) and alert.reason == "accepted" for alert in found):
            start = max(self.drift.episodes.onset, self._time - _ACCEPTED_ROWS * self._assembler.period)
            self._labels.accept(start, self._time, at_once=self._has_model or self._forest is not None)

    def tick(self, tick: Tick) -> list[Record]:
        if self._replay is None:
            self._beat = self._beat or tick.time
            if tick.time - self._beat < _LABEL_PATIENCE:
                return []
            self._beat = 0
            return self._apply_labels(final=True)
        results = self._assemble(self._arrivals.tick(tick))
        quiet = self._arrivals.quiet
        if quiet and quiet >= self._assembler.patience:
            results += self._process(self._assembler.flush())
            if quiet > (limit := self._assembler.silence):
                results += self._silence.passed(limit, self._time, self._sensors.off)
        cause = "a defect stops its rows (see the rejects)" if self.is_failing else None
        if self._assembler.is_stuck:
            cause = f"its times are all before its last row, at {iso(self._time)}"
        results += self._silence.stuck(cause, tick.time, self._assembler.silence if cause else 0, self._time)
        if tick.time - self._beat >= HEARTBEAT:
            self._beat = tick.time
            results.append(self._condition())
        return results

    def finish(self) -> list[Record]:
        results = self._assemble(self._arrivals.release())
        for samples in self._windows.finish():
            results += self._assemble(samples)
        results += self._process(self._assembler.flush(final=True))
        results += self._apply_labels(final=True)
        return results if self._replay is None else [*results, self._condition()]

    def _assemble(self, samples: Samples | None) -> list[Record]:
        return [] if samples is None else self._process(self._assembler.push(samples))

    def _process(self, stretches: list[Stretch]) -> list[Record]:
        results: list[Record] = []
        for rows, silence in stretches:
            if silence:
                results += self._silence.passed(silence, self._time, self._sensors.off)
            if self._silence.episodes.is_open:
                results.append(self._silence.end(int(rows.times[0])))
            for part in self._sensors.process(rows):
                if isinstance(part, Rows):
                    results += self._watch(part)
                else:
                    results += [self._condition()] if part is None else [part, self._condition()]
            self._time, self.is_failing = int(rows.times[-1]), False
        return results

    def _watch(self, rows: Rows) -> list[Record]:
        """Cuts the rows where the baseline ends and where a label falls due."""
        results: list[Record] = []
        while True:
            end = self.drift.wants(rows, self._assembler.period)
            if (due := self._labels.due) is not None:
                end = min(end, int(np.searchsorted(rows.times, due)) + 1)
            results += self._step(cut(rows, 0, end))
            if self._labels.due is not None and self._time >= self._labels.due:
                results += self._apply_labels()
            if end == len(rows.times):
                return results
            rows = cut(rows, end, len(rows.times))

    def _step(self, rows: Rows) -> list[Record]:
        since = int(rows.times[0 if self.drift.detectors else -1])
        results: list[Record] = []
        found = self.drift.process(rows)
        if rows.labels and any(rows.labels):
            found += self._learn(rows, None)
        self._time = int(rows.times[-1])
        self._rows += len(rows.times)
        if found:
            self._teach_accepted(found)
            times = [to_micros(record.time) if isinstance(record, Alert) else self._time for record in found]
            results += interleave(rows, found, times)
        else:
            results.append(rows)
        if self._watched_since is None and self.drift.detectors:
            self._watched_since = since
            results.append(self._condition())
        return results

    def _learn(self, rows: Rows, now: int | None) -> list[Alert]:
        self._forest = self._forest or self._new_forest()
        return self._forest.learn(rows, now)

    def _new_forest(self) -> ModelDrift:
        return ModelDrift(self._asset, self._settings.severity.model_drift)

    def _apply_labels(self, final: bool = False) -> list[Record]:
        results: list[Record] = []
        for record, unlearned in self._labels.resolve(self._time if self._rows else None, final):
            results.append(record)
            for rows in unlearned:
                results += self._learn(rows, self._time)
        return [*results, self._condition()] if results and self._rows else results

    def _condition(self) -> Condition:
        phase: Phase = "off" if self._sensors.off else "watching" if self.drift.detectors else "learning"
        notes = self.drift.notes() + self._labels.notes()
        off = self._settings.rows.off
        if off and self._rows and off.tag not in self._assembler.tags:
            notes.append(f"The off-condition names {off.tag}, which is not one of the tags.")
        dropped = self._assembler.dropped | {"late waveform": self._windows.dropped, "defect": self.failures}
        return Condition(
            asset=self._asset,
            time=self._time,
            phase=phase,
            notes=notes,
            replay=bool(self._replay),
            rows=self._rows,
            dropped={reason: count for reason, count in dropped.items() if count},
            masked=self._sensors.masked,
            accuracy=self._forest.accuracy if self._forest else None,
            watched_since=self._watched_since,
        )

    def state(self) -> State:
        # Parts of fixed size come first, so that growth in the others moves little.
        return {
            "drift": self.drift.state(),
            "sensors": self._sensors.state(),
            "assembler": self._assembler.state(),
            "labels": to_state(self._labels.state),
            "forest": self._forest and self._forest.state(),
            "windows": self._windows.state(),
            "arrivals": self._arrivals.state(),
            "silence": self._silence.state(),
            "failures": [self.failures, self.is_failing],
            "counters": [self._replay, self._time, self._rows, self._watched_since, self._beat],
        }

    def restore(self, state: State) -> None:
        labels = from_state(LabelBookState, state["labels"])
        self._labels = self.drift._labels = LabelBook(
            self._asset, self._settings.drift.history_kib << 10, labels
        )
        self.drift.restore(state["drift"])
        self._sensors.restore(state["sensors"])
        self._assembler.restore(state["assembler"])
        if state["forest"] is not None:
            self._forest = self._new_forest()
            self._forest.restore(state["forest"])
        self._windows.restore(state["windows"])
        self._arrivals.restore(state["arrivals"])
        self._silence.restore(state["silence"])
        self.failures, self.is_failing = state["failures"]
        self._replay, self._time, self._rows, self._watched_since, self._beat = state["counters"]
