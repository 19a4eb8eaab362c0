"""A window's features, from the summaries of its blocks. Levels and ratios are in decibels."""

from itertools import pairwise

import numpy as np
from scipy import fft

from driftwarden.models.vibration.blocks import BAND_EDGES, ENVELOPE_BANDS
from driftwarden.schemas.geometry import Geometry

_TIME_FEATURES = ("rms", "peak", "velocity", "crest", "impulse", "shape", "kurtosis")
_ENVELOPES = ("envelope", "high_envelope")
_MODULATION_EDGES = (2, 16, 32, 64, 128, 256, 512)  # Hz, in the spectrum of the first envelope
_HARMONICS = np.arange(1, 4)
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
    size, square, cube, fourth = summaries["moments"].mean(axis=0)
    peak, envelope_moments = summaries["peak"].max() ** 2, summaries["envelopes"].mean(axis=0)
    level = envelope_moments[:, 0] + _SILENCE
    square += _SILENCE
    size = size**2 + _SILENCE
    relative = envelopes / level[:, None]
    spectra = np.abs(fft.rfft(relative, norm="forward")) ** 2
    edges = np.ceil(np.array(_MODULATION_EDGES) * seconds - 1e-6).astype(int)
    modulation = np.where(np.diff(edges) > 0, 2 * np.add.reduceat(spectra[0], edges)[:-1], np.nan)
    orders = geometry.orders().values() if geometry else ()
    powers = [
        *(square, peak, summaries["velocity"].mean(), peak / square, peak / size, square / size),
        fourth / square**2,
        *summaries["bands"].mean(axis=0),
        *envelope_moments[:, 1] / level**2,
        *modulation,
        *(
            _prominence(spectra[n], order * rpm / 60 * seconds)
            for n in range(len(ENVELOPE_BANDS))
            for order in orders
        ),
    ]
    decibels = 10 * np.log10(np.maximum(powers, _SILENCE))
    return np.append(decibels, (cube / square**1.5, summaries["frequency"].mean() / square))


def _prominence(spectrum: np.ndarray, place: float) -> float:
    """The power at a frequency's first harmonics, over that of the noise around them. `place` is in bins.

    The mean is geometric, so one harmonic that falls on another defect's line counts for little.
    """
    if not 1 <= place < (len(spectrum) - 2) / (1 + _SLIP) or np.isnan(spectrum[1]):
        return np.nan
    lines = [
        spectrum[int(centre * (1 - _SLIP) + 0.25) : int(centre * (1 + _SLIP) + 1.75)].max()
        for centre in place * _HARMONICS
        if centre * (1 + _SLIP) < len(spectrum) - 2
    ]
    around = spectrum[1 : max(int(place * (_HARMONICS[-1] + 1)), 32)]
    median = np.partition(around, len(around) // 2)[len(around) // 2]
    return np.prod(lines, dtype=float) ** (1 / len(lines)) / (median + _SILENCE)
