"""One asset's way through the drift stage: updates, rows, sensor health, then the models and labels."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from driftwarden.errors import UserError
from driftwarden.schemas.gateways.series import TagNames
from driftwarden.schemas.migrations import drift as migrations
from driftwarden.schemas.outputs import Alert
from driftwarden.schemas.records import (
    Command,
    Input,
    Label,
    Phase,
    Record,
    Rows,
    Samples,
    Summary,
    Tick,
    Waveform,
)
from driftwarden.schemas.stored import stored
from driftwarden.schemas.times import DAY, HOUR, MINUTE, SECOND, UNDATED, iso, to_micros
from driftwarden.stages.alerting.silence import SilenceAlerts, SilenceState
from driftwarden.stages.assembly.arrivals import Arrivals
from driftwarden.stages.assembly.assembler import Assembled, Assembler, AssemblerState
from driftwarden.stages.assembly.lanes import Lanes, LanesState
from driftwarden.stages.cuts import cut, interleave
from driftwarden.stages.diagnosis.model import FaultModel
from driftwarden.stages.drift.backlog import Backlog, BacklogState
from driftwarden.stages.drift.detectors import Detectors, DetectorsState
from driftwarden.stages.drift.healthy_rows import DEFAULT_ROWS
from driftwarden.stages.drift.model_drift import ModelDrift, ModelDriftState
from driftwarden.stages.drift.waits import Waits
from driftwarden.stages.labels.book import LabelBook, LabelBookState
from driftwarden.stages.sensors.sensors import Sensors, SensorsState
from driftwarden.stages.settings import AssetSettings

HEARTBEAT = 30 * SECOND
_ACCEPTED_ROWS = 512
_LATE_VALUES = 1 << 14  # are judged without waiting for a tick
_CLOCK_FAULT = 300 * DAY  # a longer step forward is no time that has passed
_LABEL_PATIENCE = MINUTE  # how long a label waits for its asset's first samples


@stored(migrations.drift_from_1)
class DriftState(Struct):
    """Parts of fixed size come first, so that growth in the others moves little."""

    drift: DetectorsState = field(default_factory=DetectorsState)
    sensors: SensorsState = field(default_factory=SensorsState)
    assembler: AssemblerState = field(default_factory=AssemblerState)
    labels: LabelBookState = field(default_factory=LabelBookState)
    forest: ModelDriftState | None = None  # from the first labelled row on
    windows: LanesState = field(default_factory=LanesState)
    arrivals: Arrivals = field(default_factory=Arrivals)
    names: TagNames = field(default_factory=TagNames)
    backlog: BacklogState = field(default_factory=BacklogState)
    waits: Waits = field(default_factory=Waits)
    silence: SilenceState = field(default_factory=SilenceState)
    replay: bool | None = None  # None before the first samples
    time: int = 0  # of the last row, or before that of the first update
    rows: int = 0
    failures: int = 0  # records lost to a defect
    is_failing: bool = False  # no row has passed since the last of them
    watched_since: int | None = None
    beat: int = 0  # the tick of the last heartbeat, or the first that found only labels


class DriftAsset:
    def __init__(
        self, asset: str, settings: AssetSettings, model: FaultModel | None, state: DriftState
    ) -> None:
        self._asset, self._settings, self._has_model = asset, settings, model is not None
        self._state, self._arrivals = state, state.arrivals
        self._windows = Lanes(asset, settings.vibration, state.windows)
        self._assembler = Assembler(asset, settings.rows, state.assembler)
        self._labels = LabelBook(asset, settings.drift.history_kib << 10, state.labels)
        healthy = model.healthy if model else None
        self._sensors = Sensors(asset, settings, 0 if healthy else DEFAULT_ROWS, state.sensors)
        self.drift = Detectors(asset, settings, model, self._labels, self._sensors, state.drift)
        self._backlog = Backlog(
            asset, settings, self._assembler, self._sensors, self.drift.detectors, state.backlog
        )
        self._silence = SilenceAlerts(asset, settings, state.silence)
        self._forest = self._new_forest(state.forest) if state.forest else None

    @property
    def state(self) -> DriftState:
        """The forest's part is a copy, made now."""
        forest = self._forest.state if self._forest else None
        return replace(self._state, forest=forest)

    @property
    def is_idle(self) -> bool:
        """Only labels or commands have named this asset, and they have been answered."""
        return self._state.replay is None and not self._labels.is_waiting

    @property
    def is_newcomer(self) -> bool:
        """It has sent once, as under a name that changes with each message."""
        return not (
            self._assembler.has_gone_on or self._state.arrivals.held[1:] or self._state.windows.live.channels
        )

    @property
    def watched(self) -> tuple[int, int] | None:
        """From when to when, if its rows have dates."""
        since, time = self._state.watched_since, self._state.time
        return None if since is None or 0 <= time - UNDATED < 365 * DAY else (since, time)

    def count_failure(self) -> int:
        """Gives the number of records lost to a defect, with this one."""
        state = self._state
        state.failures, state.is_failing = state.failures + 1, True
        return state.failures

    def take(self, record: Input) -> list[Record]:
        state = self._state
        if isinstance(record, Label):
            self._labels.add(record)
            return self._apply_labels() if state.rows and not self._labels.is_flooded else []
        if isinstance(record, Command):
            return self._obey(record)
        if isinstance(record, Samples) and not len(record.times):
            return []
        if record.replay and state.replay is False:
            raise UserError("this asset is live, so it takes no replay: use another namespace")
        blocks = self._windows.push(record) if isinstance(record, Waveform) else [state.names.named(record)]
        results: list[Record] = []
        if state.replay != record.replay:
            if state.replay is None:
                state.time = record.start if isinstance(record, Waveform) else int(record.times[0])
            state.replay = record.replay
            results.append(self._summary())
        self._arrivals.heard(record.origin)
        for samples in blocks:
            results += self._assemble(self._arrivals.admit(samples))
        return results

    def _obey(self, command: Command) -> list[Record]:
        if self._state.replay is None:
            raise UserError(f"cannot {command.action}: no samples of this asset have arrived")
        if command.action in ("shelve", "unshelve"):
            return [command]
        if command.action == "forget_regions":
            self.drift.forget_regions()
            return [self._summary()]
        if command.action == "accept":
            alerts = self.drift.accept(command, self._state.time)
        else:
            if not self.drift.is_accepting:
                self._labels.undo_accept()
            alerts = self.drift.undo_accept(self._state.time)
        self._teach_accepted(alerts)
        return [*alerts, *self._apply_labels(), self._summary()]

    def _teach_accepted(self, found: Sequence[Record]) -> None:
        """The fault classes would otherwise find the new normal unfamiliar."""
        if any(isinstance(alert, Alert) and alert.reason == "accepted" for alert in found):
            start = max(self.drift.episodes.onset, self._state.time - _ACCEPTED_ROWS * self._assembler.period)
            self._labels.accept(start, self._state.time, at_once=self._has_model or self._forest is not None)

    def tick(self, tick: Tick) -> list[Record]:
        state = self._state
        if state.replay is None:
            state.beat = state.beat or tick.time
            if tick.time - state.beat < _LABEL_PATIENCE:
                return []
            state.beat = 0
            return self._apply_labels(final=True)
        results = self._assemble(self._arrivals.tick(tick))
        if (set_back := self._assembler.tick(tick.time)) is not None:
            results += self._process(set_back) + self._judge_late()
        results += self._backlog.tick(self._arrivals.watched) + self._mind_silence()
        if self._labels.is_flooded and state.rows:
            results += self._apply_labels()
        if state.waits.tick(tick, self._arrivals.sources) or tick.time - state.beat >= HEARTBEAT:
            state.beat = tick.time
            results.append(self._summary())
        return results

    def _mind_silence(self) -> list[Record]:
        state, assembler, off = self._state, self._assembler, self._sensors.off
        results: list[Record] = []
        if (quiet := self._arrivals.quiet) and quiet >= assembler.patience:
            results += self._process(assembler.flush())
            if quiet > (limit := assembler.silence):
                results += self._silence.passed(limit, state.time, off)
        cause = "a defect stops its rows (see the rejects)" if state.is_failing else None
        if (assembler.is_stuck or self._windows.is_stuck) and not off:
            cause = f"its times are all before its last row, at {iso(state.time)}, or repeat it"
        limit = assembler.silence if cause else 0
        return [*results, *self._silence.stuck(cause, self._arrivals.watched, limit, state.time)]

    def finish(self, others_until: int | None = None) -> list[Record]:
        """`others_until` is how long the recordings of the other assets go on."""
        state = self._state
        results = self._assemble(self._arrivals.release())
        for samples in self._windows.finish():
            results += self._assemble(samples)
        results += self._process(self._assembler.flush(final=True))
        results += self._judge_late() + self._backlog.end() + self._apply_labels(final=True)
        if state.replay is None:
            return results
        limit = self._assembler.silence
        if others_until is not None and others_until - state.time > max(10 * limit, HOUR):
            results += self._silence.passed(limit, state.time, self._sensors.off)
        summary = self._summary()
        if summary.phase == "watching" and state.watched_since == state.time and state.rows > 1:
            notes = ["The baseline took every row, so none was judged.", *summary.notes]
            summary = replace(summary, phase="unwatched", notes=notes)
        return [*results, summary]

    def _assemble(self, samples: Samples | None) -> list[Record]:
        if samples is None:
            return []
        results = self._process(self._assembler.push(samples))
        return results + self._judge_late() if self._assembler.late_values >= _LATE_VALUES else results

    def _judge_late(self) -> list[Record]:
        """Late samples wait for the baseline."""
        if not self.drift.detectors:
            self._state.assembler.behind.limit(self._state.assembler.buffer.clock[0])
            return []
        samples = self._assembler.take_late()
        return self._backlog.judge(samples) if samples else []

    def _process(self, stretches: list[Assembled]) -> list[Record]:
        state = self._state
        results: list[Record] = []
        for stretch in stretches:
            rows, time = stretch.rows, stretch.rows.times.item(0)
            if stretch.silence:
                results += self._silence.passed(stretch.silence, state.time, self._sensors.off)
            if rows.after_gap and not 0 < time - state.time < _CLOCK_FAULT:
                self.drift.fitting.move_clock(state.time, time)
                self._sensors.move_clock(state.time, time)
                state.watched_since = state.watched_since and min(state.watched_since, time)
            results += self._silence.end(time)
            for part in self._sensors.process(rows):
                if isinstance(part, Rows):
                    results += self._judge(part)
                else:
                    results += [self._summary()] if part is None else [part, self._summary()]
            state.time, state.is_failing, state.silence.stuck_since = rows.times.item(-1), False, None
            self._windows.follow(state.time)
        return results

    def _judge(self, rows: Rows) -> list[Record]:
        """Cuts the rows where a healthy range begins or ends, and where a label falls due."""
        results: list[Record] = []
        while True:
            self.drift.fitting.prepare(rows, self._assembler.period)
            end = self.drift.wants(rows)
            if (due := self._labels.due) is not None:
                end = min(end, int(np.searchsorted(rows.times, due)) + 1)
            results += self._step(cut(rows, 0, end))
            if self._labels.due is not None and self._state.time >= self._labels.due:
                results += self._apply_labels()
            if end == len(rows.times):
                return results
            rows = cut(rows, end, len(rows.times))

    def _step(self, rows: Rows) -> list[Record]:
        state = self._state
        was_fitted = bool(self.drift.detectors)
        results: list[Record] = []
        found = self.drift.process(rows)
        if rows.labels and any(rows.labels):
            found += self._learn(rows, None)
        state.time = rows.times.item(-1)
        state.rows += len(rows.times)
        if found:
            self._teach_accepted(found)
            times = [to_micros(record.time) if isinstance(record, Alert) else state.time for record in found]
            results += interleave(rows, found, times)
        else:
            results.append(rows)
        if state.watched_since is None and self.drift.detectors:
            state.watched_since = int(rows.times[0 if was_fitted else -1])
            results.append(self._summary())
        elif self.drift.has_news:
            results.append(self._summary())
        return results

    def _learn(self, rows: Rows, now: int | None) -> list[Alert]:
        self._forest = self._forest or self._new_forest(ModelDriftState())
        return self._forest.learn(rows, now)

    def _new_forest(self, state: ModelDriftState) -> ModelDrift:
        return ModelDrift(self._asset, self._settings.severity.model_drift, state)

    def _apply_labels(self, final: bool = False) -> list[Record]:
        state = self._state
        results: list[Record] = []
        for record, unlearned in self._labels.resolve(state.time if state.rows else None, final):
            results.append(record)
            for rows in unlearned:
                results += self._learn(rows, state.time)
        return [*results, self._summary()] if results and state.rows else results

    def _summary(self) -> Summary:
        state = self._state
        phase: Phase = "off" if self._sensors.off else self.drift.phase
        notes = self.drift.notes() + self._labels.notes() + state.names.notes() + self._backlog.notes()
        if waiting := self._assembler.late_values:
            notes.append(f"Not judged yet: {waiting:,} values that came late.")
        if state.waits.causes:
            phase, notes = "unwatched", state.waits.notes() + notes
        off = self._settings.rows.off
        if off and state.rows and off.tag not in self._assembler.tags:
            notes.append(f"The off-condition names {off.tag}, which is not one of the tags.")
        dropped = self._assembler.dropped | {"defect": state.failures}
        dropped["repeated"] = dropped.get("repeated", 0) + self._windows.repeated
        return Summary(
            asset=self._asset,
            time=state.time,
            phase=phase,
            notes=notes,
            replay=bool(state.replay),
            rows=state.rows,
            dropped={reason: count for reason, count in dropped.items() if count},
            masked=self._sensors.masked,
            accuracy=self._forest.accuracy if self._forest else None,
            watched_since=state.watched_since,
            score=self.drift.score,
            healthy_ranges=state.labels.healthy_spans,
        )
