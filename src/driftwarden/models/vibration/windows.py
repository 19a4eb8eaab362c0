"""Cuts an unbroken signal into windows, in the same places however the signal arrives."""

import math
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Struct, field
from numpy.typing import ArrayLike

from driftwarden.errors import UserError
from driftwarden.models.vibration.blocks import ENVELOPE_BANDS, SUMMARY, summarise
from driftwarden.models.vibration.features import feature_names, window_features
from driftwarden.schemas.geometry import Geometry
from driftwarden.schemas.migrations import assembly as migrations
from driftwarden.schemas.stored import Array, require, stored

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


@stored()
class Block(NamedTuple):
    summary: Annotated[np.ndarray, Array(SUMMARY, 1)]
    envelopes: Annotated[np.ndarray, Array(np.float32, len(ENVELOPE_BANDS), None)]
    rpm: float


def _no_samples() -> np.ndarray:
    return np.empty(0, np.float32)


@stored(migrations.windower_from_1)
class WindowerState(Struct):
    block: int = 0  # samples in one
    blocks: int = 0  # in a window
    count: int = 0  # samples pushed
    last_count: int = 0  # the length of the signal before
    rpm: float = math.nan
    summed: list[Block] = []  # of the unfinished window
    pending: Annotated[np.ndarray, Array(np.float32, None)] = field(default_factory=_no_samples)

    def check(self) -> None:
        require(
            len(self.summed) < self.blocks and len(self.pending) < self.block,
            "an unfinished window is too long",
        )


class Windower:
    """`window` is in seconds. None means half a second, doubled until it holds eight revolutions."""

    def __init__(
        self, rate: float, window: float | None, geometry: Geometry | None, state: WindowerState
    ) -> None:
        """A state that was saved under another `window` loses its unfinished one."""
        if not LOWEST_RATE <= rate <= HIGHEST_RATE:
            raise UserError(f"a sample rate must be from {LOWEST_RATE} to {HIGHEST_RATE:,} Hz, not {rate:g}")
        if window is not None and not SHORTEST <= window < math.inf:
            raise UserError(f"a window must be at least {SHORTEST} s long, not {window:g}")
        self.rate, self._geometry, self._follows_speed = float(rate), geometry, window is None
        self.state = state
        blocks = math.ceil((window or BLOCK) / BLOCK)
        block = int((window or BLOCK) / blocks * rate + 1e-6)
        if state.block != block or not (self._follows_speed or state.blocks == blocks):
            state.block, state.blocks, state.last_count = block, blocks, 0
            state.pending, state.summed = _no_samples(), []

    def push(self, samples: np.ndarray, rpm: float | None = None) -> list[Window]:
        """A speed holds until another is given."""
        state = self.state
        state.rpm = state.rpm if rpm is None else abs(float(rpm))
        windows, taken = [], 0
        while (stop := taken + state.block - len(state.pending)) <= len(samples):
            block = samples[taken:stop]
            state.count, taken = state.count + len(block), stop
            self._add(np.concatenate([state.pending, block], dtype=np.float32))
            state.pending = _no_samples()
            if len(state.summed) == state.blocks:
                windows.append(self._close(state.blocks * state.block, state.count))
        state.pending = np.concatenate([state.pending, samples[taken:]], dtype=np.float32)
        state.count += len(samples) - taken
        return windows

    def finish(self) -> list[Window]:
        """Ends the signal, so that what is pushed next is sample 0 of another.

        The unfinished window is dropped. But a snapshot that is too short for any window gives a shorter
        one. A snapshot is the first signal, or one of the same length as the one before.
        """
        state = self.state
        length, windows = len(state.summed) * state.block, []
        no_window = SHORTEST * self.rate <= state.count == length + len(state.pending)
        if no_window and state.last_count in (0, state.count):
            if not length:
                self._add(state.pending)
            windows.append(self._close(length or state.count, length or state.count))
        state.last_count = state.count or state.last_count
        state.count, state.pending, state.summed = 0, _no_samples(), []
        return windows

    def _add(self, block: np.ndarray) -> None:
        state = self.state
        if self._follows_speed and not state.summed and state.rpm > 0:
            turns = BLOCK * state.rpm / 60
            while state.blocks * turns < _FEWEST_TURNS and state.blocks < _MOST_BLOCKS:
                state.blocks *= 2
            while state.blocks * turns > _MOST_TURNS and state.blocks > 1:
                state.blocks //= 2
        with np.errstate(all="ignore"):
            summary, envelopes = summarise(block, self.rate)
        state.summed.append(Block(summary.reshape(1), envelopes, state.rpm))

    def _close(self, length: int, stop: int) -> Window:
        summed, self.state.summed = self.state.summed, []
        rpm = math.fsum(block.rpm for block in summed) / len(summed)
        summaries = np.array([block.summary[0] for block in summed], SUMMARY)
        envelopes = np.hstack([block.envelopes for block in summed])
        with np.errstate(all="ignore"):
            features = window_features(summaries, envelopes, length / self.rate, rpm, self._geometry)
        features[np.isinf(features)] = np.nan
        return Window(stop - length, stop, rpm, features)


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
    windower = Windower(rate, window, geometry, WindowerState())
    windows = windower.push(signal, rpm) + windower.finish()
    return np.array([window.features for window in windows]).reshape(-1, len(feature_names(geometry)))
