"""An air-cooled screw compressor outdoors, whose readings follow its load and the weather."""

import math
from itertools import accumulate

import numpy as np

from driftwarden.schemas.times import DAY, MINUTE
from driftwarden.simulators.scenario import Compressor
from driftwarden.simulators.timeline import Stretch

_NOISE = {  # of each sensor. The first four read 0 during a stop
    "flow_m3_min": 0.12,
    "power_kw": 0.7,
    "filter_mbar": 0.4,
    "vibration_mm_s": 0.06,
    "oil_degc": 0.3,
    "discharge_degc": 0.5,
    "bearing_degc": 0.3,
}


class Package:
    tags = (*Compressor.conditions, *_NOISE)

    def __init__(self, rng: np.random.Generator, start: int, step: int) -> None:
        self._rng, self._start, self._step = rng, start, int(step)
        self._last: dict[str, float] = {}

    def advance(self, stretch: Stretch) -> tuple[np.ndarray, None]:
        chance = self._rng.standard_normal((len(stretch.rows), len(self.tags))).T
        load, ambient, wind = self._conditions((self._start + stretch.rows * self._step) / DAY, chance)
        hot, fouled, worn = map(stretch.size, Compressor.faults)
        running, density = load > 0, 288 / (273 + ambient)
        flow = 28 * load * density * 0.94**worn
        power = running * (30 + 70 * load + 60 * load**2 * density) * (1 + 0.03 * worn)
        pressure_drop = 45 * load**2 * density
        resonance = 0.5 / (1 + ((load - 0.6) / 0.15) ** 2)
        vibration = running * (1.2 + 1.5 * load + resonance) * (1 + 0.2 * worn)
        resistance = 0.3 * (1 - 0.03 * np.sin(np.radians(wind))) * (1 + 0.25 * fouled)  # of the cooler, K/kW
        oil = self._lag("oil", 40, ambient + resistance * power)
        discharge = self._lag("discharge", 10, oil + running * (8 + 14 * load + 3 * worn))
        bearing = self._lag("bearing", 25, 0.7 * oil + 0.3 * ambient + running * (12 + 10 * load + 6 * hot))
        readings = np.array([flow, power, pressure_drop, vibration, oil, discharge, bearing])
        readings += np.array([*_NOISE.values()])[:, None] * chance[3:]
        readings[:4] = np.where(running, readings[:4], 0)
        return np.c_[100 * load, ambient, wind.round(2) % 360, readings.T].round(2), None

    def _conditions(self, days: np.ndarray, chance: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The load as a share, the weather and the wind's direction. Days count from 1970, a Thursday."""
        weekday, afternoon = (days + 3) % 7, np.cos(2 * np.pi * (days - 0.55))
        demand = 0.68 + 0.15 * afternoon - 0.15 * (weekday >= 5) + 0.1 * self._wander("load", 90, chance[0])
        stopped = (weekday >= 6) & (weekday < 6 + 1 / 3)
        season = -np.cos(2 * np.pi * (days - 20) / 365.25)
        ambient = 11 + 10 * season + 4 * afternoon + 3 * self._wander("weather", 2880, chance[1])
        wind = 250 + 120 * self._wander("wind", 1440, chance[2])
        return np.where(stopped, 0, demand.clip(0.25, 1)), ambient, wind

    def _wander(self, name: str, minutes: float, chance: np.ndarray) -> np.ndarray:
        """With a standard deviation of 1, whatever the period."""
        self._last.setdefault(name, 0.0)
        return self._lag(name, minutes, chance / math.tanh(self._step / MINUTE / minutes / 2) ** 0.5)

    def _lag(self, name: str, minutes: float, targets: np.ndarray) -> np.ndarray:
        rate, first = -math.expm1(-self._step / MINUTE / minutes), self._last.get(name, float(targets[0]))
        values = list(
            accumulate(targets.tolist(), lambda now, goal: now + rate * (goal - now), initial=first)
        )
        self._last[name] = values[-1]
        return np.array(values[1:])
