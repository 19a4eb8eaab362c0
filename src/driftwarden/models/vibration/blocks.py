"""Sums up a block of a signal, of half a second or less, so that a long window need not keep its samples.

All is cut from the block's spectrum in bands that are fixed in hertz. So a figure means the same at any
sample rate, and is NaN where the rate cannot hold its band.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy  # which loads `fft` on first use

BAND_EDGES = (
    *(10, 20, 40, 80, 160, 320, 640, 905),
    *(round(1280 * 2 ** (sixth / 6)) for sixth in range(12)),  # defects differ in the resonances they ring
    *(5120, 10_240, 20_480, 40_960),
)
MAIN_BAND = (10, 5120)  # of the time features; a 12 kHz recording holds it
VELOCITY_BAND = (10, 1000)  # as in ISO 20816
ENVELOPE_BANDS = ((1280, 5120), (5120, 20_480))
ENVELOPE_RATE = 4096

_MAIN_RATE = 16_384
_FADE = 0.05  # of a block at each end, so that the jump between its ends does not pass for an impact

SUMMARY = np.dtype(
    [
        ("moments", "f8", 4),  # the means of |x| and of x to the powers 2, 3 and 4, in the main band
        ("peak", "f8"),
        ("velocity", "f8"),  # mean square
        ("frequency", "f8"),  # the main band's power, weighted by frequency
        ("bands", "f8", len(BAND_EDGES) - 1),  # mean squares
        ("envelopes", "f8", (len(ENVELOPE_BANDS), 2)),  # the means of the envelope to the powers 2 and 4
    ]
)


class _Fade(NamedTuple):
    shape: np.ndarray
    squared: np.ndarray
    means: np.ndarray  # of its powers 1 to 4


def envelope_length(count: int, rate: float) -> int:
    """The points that a block of `count` samples adds to each envelope."""
    return max(round(count / rate * ENVELOPE_RATE), 1)


def summarise(block: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """A `SUMMARY`, and for each envelope band the squared envelope less its mean."""
    count, summary = len(block), np.zeros((), SUMMARY)
    plan, fade = _plan(count, rate), _fade(count)
    faded = block - np.float32(block.sum(dtype=float) / count)
    faded *= fade.shape
    spectrum = scipy.fft.rfft(faded, norm="forward")
    power = np.square(np.abs(spectrum), dtype=float) * (2 / fade.means[1])
    summary["bands"] = np.nan
    if len(plan.edges) > 1:
        sums = np.add.reduceat(power[: plan.edges[-1] + 1], plan.edges)[:-1]
        summary["bands"][: len(sums)] = np.where(plan.edges[1:] > plan.edges[:-1], sums, np.nan)
    low_power = power[plan.main]
    summary["frequency"] = (low_power * plan.frequencies).sum()
    summary["velocity"] = (low_power * plan.to_velocity).sum()

    main = spectrum[: plan.main.stop].copy()
    main[: plan.main.start] = 0
    signal = scipy.fft.irfft(main, plan.main_count, norm="forward").astype(float)
    size, square = np.abs(signal), signal * signal
    moments = size.sum(), square.sum(), (square * signal).sum(), (square * square).sum()
    summary["moments"] = moments / (plan.main_count * fade.means)
    summary["peak"] = size.max()

    points = envelope_length(count, rate)
    envelopes = np.zeros((len(ENVELOPE_BANDS), points), np.float32)
    summary["envelopes"] = np.nan
    for index, (bins, oversampling) in enumerate(plan.envelopes):
        fade = _fade(points * oversampling)
        square = np.square(
            np.abs(scipy.fft.ifft(spectrum[bins], len(fade.shape), norm="forward")), dtype=float
        )
        mean = square.sum() / (len(square) * fade.means[1])
        summary["envelopes"][index] = mean, (square * square).sum() / (len(square) * fade.means[3])
        square -= mean * fade.squared
        envelopes[index] = sum(square[offset::oversampling] for offset in range(oversampling)) / oversampling
    return summary, envelopes


class _Plan(NamedTuple):
    edges: np.ndarray  # the bins at the edges of the bands that the rate holds
    main: slice
    main_count: int
    frequencies: np.ndarray  # of the main band's bins
    to_velocity: np.ndarray
    envelopes: list[tuple[slice, int]]  # the bins, and the analytic signal's points to one of the envelope


@lru_cache(maxsize=64)
def _plan(count: int, rate: float) -> _Plan:
    def bin_at(frequency: float) -> int:
        return min(int(np.ceil(frequency * count / rate - 1e-6)), count // 2)

    main = slice(*map(bin_at, MAIN_BAND))
    frequencies = np.arange(main.start, main.stop) * rate / count
    return _Plan(
        np.array([bin_at(edge) for edge in BAND_EDGES if edge <= rate / 2]),
        main,
        round(count / rate * _MAIN_RATE),
        frequencies,
        (frequencies < VELOCITY_BAND[1]) / (2 * np.pi * frequencies) ** 2,
        [
            (slice(bin_at(low), bin_at(high)), -((low - high) // ENVELOPE_RATE))
            for low, high in ENVELOPE_BANDS
            if high <= rate / 2
        ],
    )


@lru_cache(maxsize=64)
def _fade(count: int) -> _Fade:
    place = (np.arange(count) + 0.5) / count
    shape = np.sin(np.pi / 2 * np.minimum(np.minimum(place, 1 - place) / _FADE, 1)) ** 2
    return _Fade(shape.astype(np.float32), shape**2, np.array([np.mean(shape**n) for n in (1, 2, 3, 4)]))
