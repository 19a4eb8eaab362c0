"""Vibration in WAV and MATLAB files. Neither has a date, so each begins on 2000-01-01."""

import re
import warnings
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np

from driftwarden.connectors.files.names import clean, find, key, words
from driftwarden.connectors.files.settings import FileSettings
from driftwarden.errors import UserError
from driftwarden.schemas.records import Waveform
from driftwarden.schemas.times import SECOND, UNDATED

WAVEFORM_SUFFIXES = (".wav", ".mat")
_RATE_NAMES = words("fs sr samplerate samplingrate samplingfrequency samplefrequency samplingfreq srate")
_SHORTEST = 256  # samples; shorter variables are settings, not signals
_PIECE = 1 << 17  # samples in one Waveform, which then fits in a Kafka message
Signals = tuple[dict[str, np.ndarray], float, float | None]  # the channels, their rate and the shaft speed


def read_waveforms(
    path: Path, asset: str, settings: FileSettings, notes: list[str]
) -> Iterator[tuple[list[Waveform], float]]:
    """A piece of each channel at a time, with the share read."""
    is_wav = path.suffix.lower() == ".wav"
    found, rate, rpm = _wav(path) if is_wav else _mat(path, settings.rate)
    patterns = settings.channels or ("*",)
    channels = {name: signal for name, signal in found.items() if any(fnmatch(name, p) for p in patterns)}
    if len(found) == 1:
        channels = found
    if not channels:
        raise UserError(f"no channel matches --channel {' '.join(patterns)}: the file has {', '.join(found)}")
    length = max(map(len, channels.values()))
    if not length or not rate > 0:
        raise UserError("the file holds no samples")
    speed = f", shaft at {rpm:g} rpm" if rpm else ""
    notes.append(
        f"{'WAV' if is_wav else 'MATLAB'}: {', '.join(channels)} at {rate:g} Hz{speed}, from 2000-01-01"
    )
    if len(channels) == 1:  # so that a model serves a lone channel of any name
        channels = {"vibration": next(iter(channels.values()))}
    for at in range(0, length, _PIECE):
        start = UNDATED + round(at * SECOND / rate)
        pieces = {name: signal[at : at + _PIECE] for name, signal in channels.items() if at < len(signal)}
        waveforms = [
            Waveform(asset, start, rate, _floats(piece, is_wav), name, rpm) for name, piece in pieces.items()
        ]
        yield waveforms, min(1.0, (at + _PIECE) / length)


def _floats(piece: np.ndarray, full_scale: bool) -> np.ndarray:
    """Whole numbers in a WAV file are fractions of full scale."""
    samples = np.array(piece, np.float32)
    if full_scale and piece.dtype.kind in "iu":
        samples /= 1 << 8 * piece.itemsize - 1
        samples -= piece.dtype.kind == "u"
    return samples


def _wav(path: Path) -> Signals:
    from scipy.io import wavfile

    with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):
        try:
            try:
                rate, data = wavfile.read(path, mmap=True)
            except ValueError:  # samples of 24 bits, and files that were cut short, cannot be mapped
                rate, data = wavfile.read(path)
        except Exception as error:  # scipy raises errors of many kinds for damaged bytes
            raise UserError(f"this is not a WAV file that can be read: {error}") from error
    columns = data.T if data.ndim == 2 else [data]
    return {f"channel_{number}": column for number, column in enumerate(columns, 1)}, float(rate), None


def _mat(path: Path, given_rate: float | None) -> Signals:
    from scipy.io import loadmat

    try:
        variables = dict(_leaves(loadmat(path, simplify_cells=True), ""))
    except NotImplementedError:
        raise UserError("MATLAB's format 7.3 is not read: save the file with -v7") from None
    except Exception as error:  # as above
        raise UserError(f"this is not a MATLAB file that can be read: {error}") from error
    scalars = {
        name.rpartition(".")[2]: float(value.item()) for name, value in variables.items() if value.size == 1
    }
    rates = [scalars[name] for name in find(scalars, _RATE_NAMES)]
    channels = {}
    for name, value in variables.items():
        if value.ndim in (1, 2) and max(value.shape) >= _SHORTEST:
            signals = [value] if value.ndim == 1 else value.T if value.shape[0] > value.shape[1] else value
            for number, signal in enumerate(signals, 1):
                if np.all(signal[1:] > signal[:-1]):  # a time axis, or a count of samples
                    if signal[1] - signal[0] < 1:
                        rates.append((len(signal) - 1) / float(signal[-1] - signal[0]))
                else:
                    channels[name if value.ndim == 1 else f"{name}_{number}"] = signal
    if not channels:
        raise UserError(f"no variable is a signal of at least {_SHORTEST} samples")
    if not (rate := given_rate or next(iter(rates), None)):
        raise UserError("the file does not give its sample rate: give --rate, in Hz")
    rpm = next((value for name, value in scalars.items() if key(name).endswith("rpm") and value > 0), None)
    return _without_recording_name(channels, path.stem), float(f"{rate:.9g}"), rpm


def _leaves(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, dict | list):
        for part, inner in value.items() if isinstance(value, dict) else enumerate(value, 1):
            if not str(part).startswith("__"):
                yield from _leaves(inner, f"{name}.{part}" if name else str(part))
    elif (array := np.asarray(value)).dtype.kind in "fiu":
        yield clean(name), array


def _without_recording_name(channels: dict[str, np.ndarray], stem: str) -> dict[str, np.ndarray]:
    """Variables such as X105_DE in 105.mat repeat the file's name, but channels must agree between files."""
    own = re.compile(rf"(?i)[a-z]?0*{re.escape(stem)}[._]+(?=.)")
    renamed = {name[match.end() :]: signal for name, signal in channels.items() if (match := own.match(name))}
    return renamed | {name: signal for name, signal in channels.items() if not own.match(name)}
