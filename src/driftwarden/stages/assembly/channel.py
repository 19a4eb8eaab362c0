"""One vibration channel: joins its messages into unbroken signals, and dates their windows."""

from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Struct, field

from driftwarden.models.vibration.windows import Window, Windower, WindowerState
from driftwarden.schemas.migrations import assembly as migrations
from driftwarden.schemas.records import Waveform
from driftwarden.schemas.stored import Array, stored
from driftwarden.schemas.times import MINUTE, SECOND
from driftwarden.stages.assembly.settings import VibrationSettings

_JITTER = SECOND // 2  # at most, and at most half a message: how far a start may lie from the last end
_SLEW = 0.01  # the share of the time that may go to following a gateway's clock
_CLOCK_RESET = 10 * MINUTE  # a message that is older than this is not a late one


@stored(migrations.window_row_from_1)
class WindowRow(NamedTuple):
    start: int
    time: int  # of the window's last sample
    label: str
    values: Annotated[np.ndarray, Array(float, None)]  # the features, then the speed


@stored()
class ChannelState(Struct):
    rate: float
    end: int  # of the last message
    origin: int  # the time of the present signal's sample 0
    waiting: list[WindowRow]  # for the other channels
    label: str = ""
    label_from: int = 0  # a sample's number
    windower: WindowerState = field(default_factory=WindowerState)


class Channel:
    def __init__(self, settings: VibrationSettings, state: ChannelState) -> None:
        self._settings, self.state = settings, state
        window = settings.window and settings.window / SECOND
        self._windower = Windower(state.rate, window, settings.geometry, state.windower)

    def is_reset_by(self, waveform: Waveform) -> bool:
        return waveform.rate != self.state.rate or self._end_of(waveform) < self.state.end - _CLOCK_RESET

    def has_passed(self, waveform: Waveform) -> bool:
        """Whether a message is a repeat, or too late."""
        return self._end_of(waveform) <= self.state.end + self._jitter(waveform)

    def is_ahead_of(self, waveform: Waveform) -> bool:
        """Whether a message has passed, and is no repeat of the last minutes of the present signal."""
        since = max(self.state.origin - self._jitter(waveform), self.state.end - _CLOCK_RESET)
        return waveform.start < since and self.has_passed(waveform)

    def push(self, waveform: Waveform) -> None:
        state = self.state
        samples = waveform.samples
        lead, jitter = waveform.start - state.end, self._jitter(waveform)
        if lead > jitter:
            self.finish()
            state.origin = waveform.start
        elif lead < -jitter:
            samples = samples[round(-lead * state.rate / SECOND) :]
        elif abs(skew := waveform.start - self._time(state.windower.count)) > _JITTER:
            state.origin += int(np.sign(skew) * _SLEW * (self._end_of(waveform) - waveform.start))
        if waveform.label != state.label:
            state.label, state.label_from = waveform.label, state.windower.count
        state.end = self._end_of(waveform)
        rpm = self._settings.rpm if waveform.rpm is None else waveform.rpm
        state.waiting += map(self._row, self._windower.push(samples, rpm))

    def finish(self) -> None:
        self.state.waiting += map(self._row, self._windower.finish())
        self.state.origin, self.state.label_from = self.state.end, 0

    def _row(self, window: Window) -> WindowRow:
        label = self.state.label if window.first >= self.state.label_from else ""
        return WindowRow(
            self._time(window.first),
            self._time(window.stop - 1),
            label,
            np.append(window.features, window.rpm),
        )

    def _time(self, sample: int) -> int:
        return self.state.origin + round(sample * SECOND / self.state.rate)

    def _end_of(self, waveform: Waveform) -> int:
        return waveform.start + round(len(waveform.samples) * SECOND / self.state.rate)

    def _jitter(self, waveform: Waveform) -> int:
        return min((self._end_of(waveform) - waveform.start) // 2, _JITTER)
