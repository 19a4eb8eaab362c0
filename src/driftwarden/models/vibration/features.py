"""A window's features, from the summaries of its blocks. Levels and ratios are in decibels."""

import math
from itertools import pairwise

import numpy as np
import scipy  # which loads `fft` on first use

from driftwarden.models.vibration.blocks import BAND_EDGES
from driftwarden.schemas.geometry import Geometry

_TIME_FEATURES = ("rms", "peak", "velocity", "crest", "impulse", "shape", "kurtosis")
_ENVELOPES = ("envelope", "high_envelope")
_MODULATION_EDGES = np.array([2, 16, 32, 64, 128, 256, 512])  # Hz, in the spectrum of the first envelope
_HARMONICS = (1, 2, 3)
_SLIP = 0.015  # how far a defect's frequency may lie from the one that the geometry gives
_SILENCE = 1e-30  # the power that stands in for none


def feature_names(geometry: Geometry | None = None) -> list[str]:
    """The columns of `vibration_features`."""
    defects = geometry.orders() if geometry else ()
    return [
        *(f"{name}_db" for name in _TIME_FEATURES),
        *(f"band_{low}_{high}_db" for low, high in pairwise(BAND_EDGES)),
        *(f"{envelope}_kurtosis_db" for envelope in _ENVELOPES),
        *(f"modulation_{low}_{high}_db" for low, high in pairwise(_MODULATION_EDGES)),
        *(f"{envelope}_{defect}_db" for envelope in _ENVELOPES for defect in defects),
        "skewness",
        "centroid_hz",
    ]


def window_features(
    summaries: np.ndarray, envelopes: np.ndarray, seconds: float, rpm: float, geometry: Geometry | None
) -> np.ndarray:
    """`envelopes` is bands x points. `rpm` is NaN if it is not known."""
    means = summaries.view(float).reshape(len(summaries), -1).sum(axis=0) / len(summaries)
    mean = means.view(summaries.dtype)[0]
    size, square, cube, fourth = mean["moments"]
    size, square, peak = size**2 + _SILENCE, square + _SILENCE, summaries["peak"].max() ** 2
    levels = mean["envelopes"][:, 0] + _SILENCE
    spectra = [_spectrum(envelope, level) for envelope, level in zip(envelopes, levels, strict=True)]
    edges = np.ceil(_MODULATION_EDGES * seconds - 1e-6).astype(int)
    modulation = np.where(edges[1:] > edges[:-1], 2 * np.add.reduceat(spectra[0], edges)[:-1], np.nan)
    places = [order * rpm / 60 * seconds for order in geometry.orders().values()] if geometry else []
    powers = np.concatenate(
        [
            (square, peak, mean["velocity"], peak / square, peak / size, square / size, fourth / square**2),
            mean["bands"],
            mean["envelopes"][:, 1] / levels**2,
            modulation,
            [_prominence(spectrum, place) for spectrum in spectra for place in places],
        ]
    )
    decibels = 10 * np.log10(np.maximum(powers, _SILENCE))
    return np.append(decibels, (cube / square**1.5, mean["frequency"] / square))


def _spectrum(envelope: np.ndarray, level: float) -> np.ndarray:
    """The power of the modulation, relative to the envelope's mean."""
    if np.isnan(level):
        return np.full(len(envelope) // 2 + 1, np.nan)
    return np.square(np.abs(scipy.fft.rfft(envelope, norm="forward")), dtype=float) / level**2


def _prominence(spectrum: np.ndarray, place: float) -> float:
    """The power at a frequency's first harmonics, over that of the noise around them. `place` is in bins.

    The mean is geometric, so one harmonic that falls on another defect's line counts for little.
    """
    if not 1 <= place < (len(spectrum) - 2) / (1 + _SLIP) or np.isnan(spectrum[1]):
        return np.nan
    lines = [
        spectrum[int(centre * (1 - _SLIP) + 0.25) : int(centre * (1 + _SLIP) + 1.75)].max()
        for centre in (place * harmonic for harmonic in _HARMONICS)
        if centre * (1 + _SLIP) < len(spectrum) - 2
    ]
    around = spectrum[1 : max(int(place * (_HARMONICS[-1] + 1)), 32)]
    median = np.partition(around, len(around) // 2)[len(around) // 2]
    return math.prod(lines) ** (1 / len(lines)) / (median + _SILENCE)
