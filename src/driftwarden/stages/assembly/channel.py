"""One vibration channel: joins its messages into unbroken signals, and dates their windows."""

from typing import NamedTuple

import numpy as np

from driftwarden.models.vibration.windows import Window, Windower
from driftwarden.schemas.records import Waveform
from driftwarden.schemas.state import State
from driftwarden.schemas.times import MINUTE, SECOND
from driftwarden.stages.assembly.settings import VibrationSettings

_JITTER = SECOND // 2  # at most, and at most half a message: how far a start may lie from the last end
_SLEW = 0.01  # the share of the time that may go to following a gateway's clock
_CLOCK_RESET = 10 * MINUTE  # a message that is older than this is not a late one


class Row(NamedTuple):
    start: int
    time: int  # of the window's last sample
    label: str
    values: np.ndarray  # the features, then the speed


class Channel:
    def __init__(self, rate: float, start: int, settings: VibrationSettings) -> None:
        self.rate, self._settings = rate, settings
        self._windower = Windower(rate, settings.window and settings.window / SECOND, settings.geometry)
        self.end = start  # of the last message
        self._origin = start  # the time of the present signal's sample 0
        self._label, self._label_from = "", 0

    def is_reset_by(self, waveform: Waveform) -> bool:
        return waveform.rate != self.rate or self._end_of(waveform) < self.end - _CLOCK_RESET

    def has_passed(self, waveform: Waveform) -> bool:
        """Whether a message is a repeat, or too late."""
        return self._end_of(waveform) <= self.end + self._jitter(waveform)

    def push(self, waveform: Waveform) -> list[Row]:
        rows, samples = [], waveform.samples
        lead, jitter = waveform.start - self.end, self._jitter(waveform)
        if lead > jitter:
            rows = self.finish()
            self._origin = waveform.start
        elif lead < -jitter:
            samples = samples[round(-lead * self.rate / SECOND) :]
        elif abs(skew := waveform.start - self._time(self._windower.count)) > _JITTER:
            self._origin += int(np.sign(skew) * _SLEW * (self._end_of(waveform) - waveform.start))
        if waveform.label != self._label:
            self._label, self._label_from = waveform.label, self._windower.count
        self.end = self._end_of(waveform)
        rpm = self._settings.rpm if waveform.rpm is None else waveform.rpm
        return rows + [self._row(window) for window in self._windower.push(samples, rpm)]

    def finish(self) -> list[Row]:
        rows = [self._row(window) for window in self._windower.finish()]
        self._origin, self._label_from = self.end, 0
        return rows

    def _row(self, window: Window) -> Row:
        label = self._label if window.first >= self._label_from else ""
        return Row(
            self._time(window.first),
            self._time(window.stop - 1),
            label,
            np.append(window.features, window.rpm),
        )

    def _time(self, sample: int) -> int:
        return self._origin + round(sample * SECOND / self.rate)

    def _end_of(self, waveform: Waveform) -> int:
        return waveform.start + round(len(waveform.samples) * SECOND / self.rate)

    def _jitter(self, waveform: Waveform) -> int:
        return min((self._end_of(waveform) - waveform.start) // 2, _JITTER)

    def state(self) -> State:
        return {
            "rate": self.rate,
            "end": self.end,
            "origin": self._origin,
            "label": self._label,
            "label_from": self._label_from,
            "windower": self._windower.state(),
        }

    @classmethod
    def from_state(cls, state: State, settings: VibrationSettings) -> "Channel":
        channel = cls(state["rate"], state["end"], settings)
        channel._origin, channel._label, channel._label_from = (
            state["origin"],
            state["label"],
            state["label_from"],
        )
        channel._windower.restore(state["windower"])
        return channel
