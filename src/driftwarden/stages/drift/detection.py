"""Label-free detection for one asset: learns the baseline, then words the detector's events as alerts."""

import math
from typing import Any

import numpy as np
from msgspec.structs import asdict

from driftwarden.errors import StateError, UserError
from driftwarden.models.cdmp.detector import CDMPDetector
from driftwarden.schemas.outputs import Alert, Reject, TagChange
from driftwarden.schemas.records import Command, Record, Rows
from driftwarden.schemas.state import State
from driftwarden.schemas.times import to_datetime
from driftwarden.stages.drift import baseline
from driftwarden.stages.episodes import Episodes
from driftwarden.stages.rows.assembler import Assembler
from driftwarden.stages.rows.cuts import select
from driftwarden.stages.settings import AssetSettings
from driftwarden.stages.wording import number, some_of

_SHARED_TAGS = 0.8  # of a model's, for its healthy rows to serve as the baseline
_HEALTHY_VALUES = 1 << 14  # of the baseline, kept to teach "normal" when the first label comes


class DriftWatch:
    def __init__(self, asset: str, settings: AssetSettings, model_healthy: Rows | None) -> None:
        given = settings.drift.baseline
        self._asset, self._settings = asset, settings.drift
        self._model_healthy = None if given else model_healthy
        self.planned_rows = (given.rows or 0) if given else 0 if model_healthy else baseline.DEFAULT_ROWS
        self._collector = baseline.BaselineCollector(asset, given)
        self._episodes = Episodes(asset, "drift", settings.severity.drift)
        self.detector: CDMPDetector | None = None
        self._tags: tuple[str, ...] = ()
        self._counters: list[str] = []
        self._healthy: Rows | None = None
        self._started = False

    @property
    def onset(self) -> int:
        """Of the latest episode."""
        return self._episodes.onset

    def wants(self, rows: Rows, assembler: Assembler) -> int:
        """How many of these rows `process` may be given next."""
        if not self._started:
            self._started = True
            self._adopt_model_baseline(rows.tags, assembler.period)
        return len(rows.times) if self.detector else self._collector.wants(rows)

    def _adopt_model_baseline(self, tags: tuple[str, ...], period: int) -> None:
        healthy = self._model_healthy
        if healthy is None or len(set(healthy.tags) & set(tags)) < _SHARED_TAGS * len(healthy.tags):
            return
        if len(healthy.times) >= CDMPDetector.rows_needed(len(healthy.tags)):
            self._fit(
                [Rows(self._asset, healthy.tags, np.arange(len(healthy.times)) * period, healthy.values)]
            )

    def process(self, rows: Rows) -> tuple[list[Record], np.ndarray | None]:
        """Alerts or a reject, and which rows are in an episode (None for none)."""
        if self.detector is None:
            return self._learn(rows), None
        result = self.detector.process(select(rows, self._tags), rows.times)
        if not result.events:
            return [], result.active if self._episodes.is_open else None
        return [self._alert(event, event.time) for event in result.events], result.active

    def _learn(self, rows: Rows) -> list[Record]:
        if not self._collector.add(rows):
            return []
        problem = self._collector.extend(len(rows.tags))
        if not self._collector.is_short:
            stretches = self._collector.stretches()
            try:
                self._fit(stretches)
            except UserError as error:
                self._collector.double()
                problem = f"the baseline cannot be used yet, and goes on for as long again: {error}"
            else:
                last, keep = (
                    max(stretches, key=lambda s: len(s.times)),
                    max(_HEALTHY_VALUES // len(rows.tags), 64),
                )
                self._healthy = Rows(
                    self._asset, last.tags, last.times[-keep:].copy(), last.values[-keep:].copy(), True
                )
        return [Reject(problem, asset=self._asset)] if problem else []

    def _fit(self, stretches: list[Rows]) -> None:
        self.detector, self._counters = baseline.fit(stretches, self._settings.false_alarm_every)
        self._tags = tuple(self.detector.tags)
        self._collector = baseline.BaselineCollector(self._asset, None)

    def take_healthy(self) -> Rows | None:
        """Part of the asset's own baseline, once."""
        healthy, self._healthy = self._healthy, None
        return healthy

    def obey(self, command: Command, time: int) -> list[Alert]:
        if self.detector is None:
            raise UserError(f"cannot {command.action}: the baseline is still being learned")
        events = self.detector.accept() if command.action == "accept" else self.detector.undo_accept()
        by = (f" by {command.by}" if command.by else "") + (f" ({command.note})" if command.note else "")
        return [self._alert(event, time, by) for event in events]

    def _alert(self, event: Any, time: int, by: str = "") -> Alert:
        tags = [
            TagChange(tag.name, _finite(tag.baseline), _finite(tag.value), tag.direction)
            for tag in event.tags
        ]
        last_seen = None if event.last_seen_time is None else to_datetime(event.last_seen_time)
        if event.state == "cleared":
            accepted = event.reason == "accepted"
            message = f"Accepted as a new baseline{by}." if accepted else "Back to its baseline behaviour."
            return self._episodes.clear(time, event.reason, message, event.drift_type, tags=tags)
        opening = f"{event.drift_type.capitalize()} drift" if event.drift_type else "Drift"
        if last_seen:
            opening += f", last seen {last_seen:%Y-%m-%d %H:%M} UTC"
        moved = some_of([_describe(tag) for tag in tags[:3]])
        message = f"{opening}: {moved}." if moved else f"{opening}."
        return self._episodes.report(
            time, event.onset_time, message, event.drift_type, tags=tags, last_seen=last_seen
        )

    def notes(self, tags: tuple[str, ...]) -> list[str]:
        if self.detector is None:
            return [self._collector.progress()]
        notes = list(self.detector.notes())
        if self._counters:
            notes.append(f"Not watched, as they only count up: {some_of(self._counters)}.")
        if unwatched := sorted(set(tags).difference(self._tags, self._counters)):
            notes.append(f"Not watched, as the baseline has no values of them: {some_of(unwatched)}.")
        return notes

    def state(self) -> State:
        return {
            "detector": self.detector and self.detector.state(),
            "healthy": self._healthy and asdict(self._healthy),
            "collector": self._collector.state(),
            "episodes": self._episodes.state(),
            "counters": self._counters,
            "started": self._started,
            "settings": self._fixed_settings(),
        }

    def _fixed_settings(self) -> State:
        given = self._settings.baseline
        return {
            "drift.baseline": given and (given.rows or given.duration),
            "drift.false_alarm_every": self._settings.false_alarm_every,
        }

    def restore(self, state: State) -> None:
        for key, value in self._fixed_settings().items():
            if state["settings"][key] != value:
                raise StateError(
                    f"{key} has changed since its baseline was learned; keep the old value for this asset "
                    "in an [[assets]] entry, or start it afresh"
                )
        if state["detector"]:
            self.detector = CDMPDetector.from_state(state["detector"])
            self._tags = tuple(self.detector.tags)
        if state["healthy"]:
            self._healthy = Rows(**{**state["healthy"], "tags": tuple(state["healthy"]["tags"])})
        self._collector.restore(state["collector"])
        self._episodes.restore(state["episodes"])
        self._counters, self._started = state["counters"], state["started"]


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _describe(tag: TagChange) -> str:
    if tag.direction == "unsteady" or tag.baseline is None or tag.value is None:
        return f"{tag.name} is {tag.direction}"
    before, now = number(tag.baseline, tag.value), number(tag.value, tag.baseline)
    return f"{tag.name} is {tag.direction} from {before} to {now}"
