"""Judges an asset's late rows, with second streams on the baselines of the live ones.

It changes nothing that the live rows see, and its episodes are its own.
"""

from copy import deepcopy

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from driftwarden.models.cdmp.detector import CDMPDetector
from driftwarden.models.cdmp.stream import DetectorState, Stream, new_stream
from driftwarden.schemas.outputs import Alert
from driftwarden.schemas.records import Record, Rows, Samples
from driftwarden.schemas.stored import stored
from driftwarden.schemas.times import iso
from driftwarden.stages.alerting.episodes import EpisodeAlerts, EpisodeState
from driftwarden.stages.assembly.assembler import Assembled, Assembler, AssemblerState
from driftwarden.stages.cuts import select
from driftwarden.stages.drift.alerts import DriftAlerts, Told
from driftwarden.stages.sensors.sensors import Sensors, SensorsState
from driftwarden.stages.settings import AssetSettings
from driftwarden.stages.wording import counted


@stored()
class LateStream(Struct):
    """What one backlog has shown so far."""

    streams: list[Stream]
    sensors: SensorsState
    assembler: AssemblerState
    told: Told = field(default_factory=Told)
    time: int = 0  # of its last row
    idle_since: int | None = None


@stored()
class BacklogState(Struct):
    late: LateStream | None = None
    episodes: EpisodeState = field(default_factory=EpisodeState)
    rows: int = 0


class Backlog:
    def __init__(
        self,
        asset: str,
        settings: AssetSettings,
        assembler: Assembler,
        sensors: Sensors,
        detectors: list[CDMPDetector],
        state: BacklogState,
    ) -> None:
        """It is given the parts that the live rows go through, and only reads them."""
        self._asset, self._settings, self.state = asset, settings, state
        self._live_assembler, self._live_sensors, self._live_detectors = assembler, sensors, detectors
        self._episodes = EpisodeAlerts(asset, "drift", settings.severity.drift, state.episodes, late=True)
        if state.late:
            self._open(state.late)

    def judge(self, samples: Samples) -> list[Record]:
        """The samples are in time order. If they do not go on from the last, they are another backlog."""
        results: list[Record] = []
        if self.state.late and (samples.tags != self._assembler.tags or self._assembler.is_behind(samples)):
            results += self.end()
        late = self.state.late or self._begin()
        late.idle_since = None
        return results + self._process(late, self._assembler.push(samples))

    def tick(self, now: int) -> list[Record]:
        if not (late := self.state.late):
            return []
        late.idle_since = late.idle_since or now
        return self.end() if now - late.idle_since > self._live_assembler.silence else []

    def end(self) -> list[Record]:
        if not (late := self.state.late):
            return []
        results = self._process(late, self._assembler.drain()) + self._end_episode(late)
        self.state.late = None
        del self._assembler, self._sensors, self._detectors
        return results

    def _begin(self) -> LateStream:
        late = LateStream([], deepcopy(self._live_sensors.state), self._live_assembler.blank())
        late.sensors.tags["value"], late.sensors.screening["off"] = (
            np.nan,
            0,
        )  # nothing is held from the present
        self._open(late)
        return late

    def _open(self, late: LateStream) -> None:
        self.state.late = late
        self._assembler = Assembler(self._asset, self._settings.rows, late.assembler)
        self._sensors = Sensors(self._asset, self._settings, 0, late.sensors)
        self._resume(late)

    def _resume(self, late: LateStream) -> None:
        """A detector that has no second stream yet gets one."""
        late.streams += map(_second_stream, self._live_detectors[len(late.streams) :])
        self._detectors = []
        for live, stream in zip(self._live_detectors, late.streams, strict=True):
            state = DetectorState(live.baseline, stream)
            state.check()
            self._detectors.append(CDMPDetector.resume(state, live.controls))

    def _process(self, late: LateStream, stretches: list[Assembled]) -> list[Record]:
        results: list[Record] = []
        for stretch in stretches:
            if stretch.silence and self._episodes.is_open:
                results += self._end_episode(late)
                late.streams = []
                self._resume(late)
            for part in self._sensors.process(stretch.rows):
                if isinstance(part, Rows):
                    results += self._detect(late, part)
        return results

    def _detect(self, late: LateStream, rows: Rows) -> list[Alert]:
        """As for live rows, the episode is open while that of any detector is."""
        drifting = {detector for detector in self._detectors if detector.episode}
        events = [
            (detector, event)
            for detector in self._detectors
            for event in detector.process(select(rows, detector.tags), rows.times).events
        ]
        late.time = rows.times.item(-1)
        self.state.rows += len(rows.times)
        alerts, wording = [], DriftAlerts(self._episodes, late.told)
        for detector, event in sorted(events, key=lambda entry: entry[1].time or 0):
            if event.state != "cleared":
                drifting.add(detector)
                alerts.append(
                    wording.report(
                        event, detector.conditions, event.time or 0, event.onset_time or 0, event.score
                    )
                )
            elif not (drifting := drifting - {detector}):
                alerts.append(wording.clear(event, event.time or 0, "", None))
        return alerts

    def _end_episode(self, late: LateStream) -> list[Record]:
        if not self._episodes.is_open:
            return []
        late.told = Told()
        return [self._episodes.clear(late.time, "ended", "The backlog ends while the drift lasts.")]

    def notes(self) -> list[str]:
        state = self.state
        if not state.rows:
            return []
        drift = (
            f" The last drift in them began at {iso(state.episodes.onset)}."
            if state.episodes.steps_then
            else ""
        )
        return [f"Judged apart from the live rows: {counted(state.rows, 'row')} that came late.{drift}"]


def _second_stream(live: CDMPDetector) -> Stream:
    """It has seen no rows, but knows what was accepted and learned."""
    known = deepcopy(
        {name: getattr(live.stored.stream, name) for name in ("accepted", "present", "grains", "seasons")}
    )
    known["seasons"].learned["visited"] = 0
    return replace(new_stream(live.baseline), **known)
