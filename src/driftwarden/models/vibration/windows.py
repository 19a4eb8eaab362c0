"""Cuts an unbroken signal into windows, in the same places however the signal arrives."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from driftwarden.errors import StateError, UserError
from driftwarden.models.vibration.blocks import ENVELOPE_BANDS, SUMMARY, envelope_length, summarise
from driftwarden.models.vibration.features import feature_names, window_features
from driftwarden.schemas.geometry import Geometry
from driftwarden.schemas.state import State, checked

BLOCK = 0.5  # s
SHORTEST = 0.05  # s
LOWEST_RATE, HIGHEST_RATE = 200, 5_000_000

_MOST_BLOCKS = 64
_FEWEST_TURNS = 8  # of the shaft in a window
_MOST_TURNS = 32  # far enough above the fewest that a wavering speed does not change the window


class Window(NamedTuple):
    first: int  # the number of its first sample in the signal
    stop: int
    rpm: float  # NaN if unknown
    features: np.ndarray


class Windower:
    """`window` is in seconds. None means half a second, doubled until it holds eight revolutions."""

    def __init__(self, rate: float, window: float | None = None, geometry: Geometry | None = None) -> None:
        if not LOWEST_RATE <= rate <= HIGHEST_RATE:
            raise UserError(f"a sample rate must be from {LOWEST_RATE} to {HIGHEST_RATE:,} Hz, not {rate:g}")
        if window is not None and not SHORTEST <= window < math.inf:
            raise UserError(f"a window must be at least {SHORTEST} s long, not {window:g}")
        self.rate, self._geometry, self._follows_speed = float(rate), geometry, window is None
        self._blocks = math.ceil((window or BLOCK) / BLOCK)  # in a window
        self._block = int((window or BLOCK) / self._blocks * rate + 1e-6)  # samples
        self._rpm = math.nan
        self._last_count = 0  # the length of the signal before
        self._restart()

    def _restart(self) -> None:
        self.count = 0  # samples pushed
        self._pending = np.empty(0, np.float32)  # less than a block
        self._summaries: list[np.ndarray] = []
        self._envelopes: list[np.ndarray] = []
        self._speeds: list[float] = []

    def push(self, samples: np.ndarray, rpm: float | None = None) -> list[Window]:
        """A speed holds until another is given."""
        self._rpm = self._rpm if rpm is None else abs(float(rpm))
        windows, taken = [], 0
        while (stop := taken + self._block - len(self._pending)) <= len(samples):
            block = samples[taken:stop]
            self.count, taken = self.count + len(block), stop
            self._add(np.concatenate([self._pending, block], dtype=np.float32))
            self._pending = self._pending[:0].copy()
            if len(self._summaries) == self._blocks:
                windows.append(self._close(self._blocks * self._block, self.count))
        self._pending = np.concatenate([self._pending, samples[taken:]], dtype=np.float32)
        self.count += len(samples) - taken
        return windows

    def finish(self) -> list[Window]:
        """Ends the signal, so that what is pushed next is sample 0 of another.

        The unfinished window is dropped. But a snapshot that is too short for any window gives a shorter
        one. A snapshot is the first signal, or one of the same length as the one before.
        """
        length, windows = len(self._summaries) * self._block, []
        no_window = SHORTEST * self.rate <= self.count == length + len(self._pending)
        if no_window and self._last_count in (0, self.count):
            if not length:
                self._add(self._pending)
            windows.append(self._close(length or self.count, length or self.count))
        self._last_count = self.count or self._last_count
        self._restart()
        return windows

    def _add(self, block: np.ndarray) -> None:
        if self._follows_speed and not self._summaries and self._rpm > 0:
            turns = BLOCK * self._rpm / 60
            while self._blocks * turns < _FEWEST_TURNS and self._blocks < _MOST_BLOCKS:
                self._blocks *= 2
            while self._blocks * turns > _MOST_TURNS and self._blocks > 1:
                self._blocks //= 2
        with np.errstate(all="ignore"):
            summary, envelopes = summarise(block, self.rate)
        self._summaries.append(summary)
        self._envelopes.append(envelopes)
        self._speeds.append(self._rpm)

    def _close(self, length: int, stop: int) -> Window:
        rpm = math.fsum(self._speeds) / len(self._speeds)
        summaries, envelopes = np.array(self._summaries), np.hstack(self._envelopes)
        with np.errstate(all="ignore"):
            features = window_features(summaries, envelopes, length / self.rate, rpm, self._geometry)
        features[np.isinf(features)] = np.nan
        self._summaries, self._envelopes, self._speeds = [], [], []
        return Window(stop - length, stop, rpm, features)

    def state(self) -> State:
        return {
            "count": self.count,
            "last_count": self._last_count,
            "block": self._block,
            "blocks": self._blocks,
            "rpm": np.array([self._rpm, *self._speeds]),
            "summaries": np.array(self._summaries, SUMMARY),
            "envelopes": np.array(self._envelopes, np.float32).reshape(-1, *self._envelope_shape()),
            "pending": self._pending,
        }

    def restore(self, state: State) -> None:
        """After a change of the `window` setting, the unfinished window is dropped."""
        summaries = checked(state["summaries"], SUMMARY, None)
        self._rpm, *speeds = checked(state["rpm"], float, len(summaries) + 1).tolist()
        pending, self.count = checked(state["pending"], np.float32, None), int(state["count"])
        if len(summaries) >= state["blocks"] or len(pending) >= state["block"]:
            raise StateError("the saved state is damaged: an unfinished window is too long")
        if state["block"] == self._block and (self._follows_speed or state["blocks"] == self._blocks):
            envelopes = checked(state["envelopes"], np.float32, len(summaries), *self._envelope_shape())
            self._blocks, self._pending, self._speeds = int(state["blocks"]), pending.copy(), speeds
            self._last_count = int(state["last_count"])
            self._summaries, self._envelopes = [np.array(one) for one in summaries], list(envelopes)

    def _envelope_shape(self) -> tuple[int, int]:
        return len(ENVELOPE_BANDS), envelope_length(self._block, self.rate)


def vibration_features(
    samples: ArrayLike,
    rate: float,
    *,
    rpm: float | None = None,
    geometry: Geometry | None = None,
    window: float | None = None,
) -> np.ndarray:
    """Windows x features of one channel of acceleration. `feature_names` names the columns.

    The columns are the same at any rate, and NaN for a band that the rate cannot hold. `window` is in
    seconds: by default half a second, doubled until it holds eight revolutions at `rpm`. With `rpm` and
    `geometry`, further columns say how far each defect's frequency stands out in the envelope spectrum.

    >>> tone = np.sin(2 * np.pi * 100 * np.arange(24_000) / 12_000)
    >>> vibration_features(tone, 12_000)[:, feature_names().index("rms_db")].round(1).tolist()
    [-3.0, -3.0, -3.0, -3.0]
    """
    signal = np.atleast_1d(np.squeeze(samples))
    if signal.ndim != 1 or signal.dtype.kind not in "iuf":
        raise UserError(
            f"samples must be one channel of real numbers, not {signal.dtype} in shape {signal.shape}"
        )
    if geometry and rpm is None:
        raise UserError("the defect frequencies of a geometry need the shaft's speed: give `rpm`")
    windower = Windower(rate, window, geometry)
    windows = windower.push(signal, rpm) + windower.finish()
    return np.array([window.features for window in windows]).reshape(-1, len(feature_names(geometry)))
