"""The vibration of a rolling bearing on a test rig, in g.

Each time a rolling element meets a defect, an impact rings the structure's resonances. Slip makes the
intervals slightly random, and an impact is strongest in the load zone. Beneath the impacts lie the
shaft's and the gearbox's tones, the rumble of rolling contact, and the sensor's white noise.
"""

import numpy as np

from driftwarden.schemas.times import SECOND
from driftwarden.simulators.scenario import Bearing, Drift
from driftwarden.simulators.timeline import Stretch

_RESONANCES = np.array([2900.0, 8400.0, 17_500.0])  # Hz
_DAMPING = 0.035
_RING = 0.012  # s, after which the slowest resonance has fallen by 66 dB
_PATHS = {"inner_race": (0.7, 0.9, 0.5), "outer_race": (1.0, 0.6, 0.3), "ball": (0.6, 0.5, 0.7)}
"""How strongly each defect reaches each resonance."""

_SLIP = 0.01  # of an interval between impacts
_TONES = ((1, 0.02), (2, 0.01), (23, 0.025), (46, 0.012))  # multiples of the shaft's speed, and g
_RUMBLE = 0.03  # g rms
_IMPACT = 1.0  # g, from a 0.4 mm defect
_TABLE_BITS = 14  # one revolution's tones are a table of this many bits


class Rig:
    """One channel. The channels of a rig share its speed and impacts, and have their own paths and noise."""

    def __init__(self, machine: Bearing, seed: list[int], channel: int) -> None:
        self._machine = machine
        self._shared = np.random.default_rng(seed)
        self._own = np.random.default_rng([*seed, 1, channel])
        self._count = machine.samples
        self._orders = machine.geometry.orders()
        self._turns = self._shared.random()  # of the shaft, at the next record's start
        self._next_impact = {fault: self._turns + self._shared.random() for fault in _PATHS}
        self._wander = self._shared.standard_normal(2)  # of the speed and the load

        # The sensor's anti-aliasing filter removes the resonances that the rate cannot hold.
        frequencies = _RESONANCES * (1 + 0.09 * (channel % 4))
        frequencies = frequencies[frequencies < 0.45 * machine.rate]
        ring = np.arange(round(_RING * machine.rate)) / machine.rate
        self._poles = 2 * np.pi * frequencies * (1j - _DAMPING)
        self._modes = np.exp(self._poles[:, None] * ring) / (1 + 0.5 * channel)
        self._tail = np.zeros(len(ring), np.float32)

        angles = 2 * np.pi * np.arange(1 << _TABLE_BITS) / (1 << _TABLE_BITS)
        tones = [size * np.sin(order * (angles + 1 + channel) + order**2) for order, size in _TONES]
        self._tones = np.sum(tones, axis=0).astype(np.float32)
        bins = np.fft.rfftfreq(self._count, 1 / machine.rate)
        shape = 1 / (1 + (bins / 600) ** 2)
        for frequency in frequencies:
            shape += 0.5 / (1 + ((bins - frequency) / (_DAMPING * frequency)) ** 2)
        self._rumble_power = (_RUMBLE**2 * shape / shape.mean()).astype(np.float32)
        healthy_power = _RUMBLE**2 + float(np.mean(self._tones**2))
        self._noise_power = healthy_power * _level(machine.rpm, machine.load) ** 2 / 10 ** (machine.snr / 10)

    def record(self, stretch: Stretch) -> tuple[np.ndarray, float]:
        """The samples of a stretch of one row, and the speed that a tachometer gives."""
        machine = self._machine
        keep = np.exp(-machine.step / (20 * SECOND))
        self._wander = keep * self._wander + np.sqrt(1 - keep**2) * self._shared.standard_normal(2)
        rpm = float(stretch.blend(machine.rpm, lambda drift: drift.rpm)[0] * (1 + 0.002 * self._wander[0]))
        load = float(stretch.blend(machine.load, lambda drift: drift.load)[0] + 0.05 * self._wander[1])
        level, per_sample = _level(rpm, load), rpm / 60 / machine.rate

        signal = np.zeros(self._count + len(self._tail), np.float32)
        if machine.step == machine.record:
            signal[: len(self._tail)] = self._tail
        for fault in _PATHS:
            self._add_impacts(signal, fault, level * (self._size(fault, stretch) / 0.4) ** 0.8, per_sample)
        self._tail = signal[self._count :].copy()
        samples = signal[: self._count]
        angles = np.arange(self._count, dtype=np.uint32)  # in 2**32 steps to a turn, so that they wrap
        angles *= round(per_sample * 2**32)
        angles += int(self._turns % 1 * 2**32)
        samples += (np.float32(level) * self._tones).take(angles >> (32 - _TABLE_BITS))
        samples += self._noise(level)
        self._turns += rpm / 60 * machine.step / SECOND
        return samples, round(rpm, 2)

    def _size(self, fault: str, stretch: Stretch) -> float:
        def target(drift: Drift) -> float | None:
            if drift.fault != fault:
                return None
            return self._machine.size if drift.size is None else drift.size

        return float(stretch.blend(self._machine.size * (self._machine.fault == fault), target)[0])

    def _add_impacts(self, signal: np.ndarray, fault: str, strength: float, per_sample: float) -> None:
        if strength <= 0:
            return
        interval, end = 1 / self._orders[fault], self._turns + self._count * per_sample
        turn = self._next_impact[fault]
        turn += interval * max(np.ceil((self._turns - turn) / interval), 0)
        # An inner race defect turns with the shaft and a ball with the cage; the outer race stands still.
        carrier = {"inner_race": 1.0, "ball": self._orders["cage"], "outer_race": 0.0}[fault]
        path = np.array(_PATHS[fault][: len(self._poles)])
        while turn < end:
            slip, scatter = self._shared.standard_normal(2).tolist()
            load_zone = 0.15 + 0.85 * max(1 - (1 - np.cos(2 * np.pi * carrier * turn)) / 1.4, 0) ** 1.1
            place = (turn - self._turns) / per_sample
            first = min(int(np.ceil(place)), self._count)
            weights = path * np.exp(self._poles * (first - place) / self._machine.rate)
            ring = (weights[:, None] * self._modes).imag.sum(axis=0)
            signal[first : first + len(ring)] += (
                _IMPACT * strength * load_zone * np.exp(0.15 * scatter) * ring
            )
            turn += interval * (1 + _SLIP * slip)
        self._next_impact[fault] = turn

    def _noise(self, level: float) -> np.ndarray:
        """Rumble and white noise together, drawn as one spectrum."""
        from scipy.fft import irfft

        power = np.float32(level**2) * self._rumble_power + np.float32(self._noise_power)
        spectrum = self._own.standard_normal(2 * len(power), np.float32).view(np.complex64)
        return irfft(spectrum * np.sqrt(power / 2), self._count, norm="ortho")


def _level(rpm: float, load: float) -> float:
    """Vibration grows with speed and load. This is 1 at 300 rpm and load 2."""
    return (rpm / 300) ** 0.7 * (0.8 + 0.1 * load)
