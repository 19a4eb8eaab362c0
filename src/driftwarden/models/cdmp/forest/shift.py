"""Whether a frozen forest has begun to miss more rows than it used to, and the shape of that rise."""

import math

import numpy as np

from driftwarden.schemas.state import State

ALARM = 14.0  # a log likelihood ratio
_ODDS = 2.0  # the rise in the odds of a miss that is tested for
_LOWEST_RATE = 0.05
_RELIABLE = 0.3  # the miss rate below which a class counts deep within a run of one label
_RUN_START, _DEEP_WEIGHT = 4, 1 / 8


class MissSum:
    """Page's cumulative sum over the misses, each judged by the usual miss rate of its own class.

    So a change in how common the classes are is no evidence, and nor is a class that is new or was never
    told apart well. Rows deep within a run of one label repeat each other, and count for less.
    """

    def __init__(self) -> None:
        self.evidence = 0.0
        self.onset = 0  # the time of the first row behind the evidence
        self.rows = 0  # since then
        self._run = [-1, 0]  # the class and length of the present run
        self._rates: list[list[float]] = []  # for each class, the weight of its rows and their miss rate
        self._expected: list[float] = []  # upper bounds on those rates, from when there was no evidence

    @property
    def run_length(self) -> int:
        return self._run[1]

    def add(self, label: int, predicted: int | None, time: int) -> float:
        """Takes a row, with None if the forest cannot judge it. Returns the miss less its usual rate."""
        self._run = [label, self._run[1] + 1 if label == self._run[0] else 1]
        while len(self._rates) <= max(label, predicted or 0):
            self._rates.append([0.0, 0.0])
            self._expected.append(1.0)
        if self.evidence == 0:
            self.onset, self.rows = time, 0
        self.rows += 1
        if predicted is None:
            return 0.0
        deep, missed, rate = self._run[1] > _RUN_START, predicted != label, self._rates[label]
        weight, expected = _DEEP_WEIGHT if deep else 1.0, self._expected[label]
        rate[0] += weight
        rate[1] += (missed - rate[1]) * 3 * weight / (rate[0] + 2 * weight)  # early rows fade
        if self._expected[predicted] == 1 or (deep and max(expected, self._expected[predicted]) > _RELIABLE):
            return 0.0
        ratio = (_ODDS if missed else 1.0) / (1 + (_ODDS - 1) * expected)
        self.evidence = max(0.0, self.evidence + weight * math.log(ratio))
        return missed - expected

    def settle(self) -> None:
        """Takes the rates so far as the usual ones."""
        self._expected = [
            min(1.0, max(_LOWEST_RATE, rate + math.sqrt(rate * (1 - rate) / n) + 2 / n)) if n else 1.0
            for n, rate in self._rates
        ]

    def state(self) -> State:
        return {name: np.array(value).tolist() for name, value in vars(self).items()}

    def restore(self, state: State) -> None:
        vars(self).update({name: np.array(state[name]).tolist() for name in vars(self)})


def fit_rise(series: np.ndarray) -> tuple[int, int]:
    """The length of the rise in a series, and of the level stretch after it. A step has length 1.

    A ramp is chosen only if it fits clearly better than the best step.
    """
    n, centred = len(series), series - series.mean()
    starts = np.arange(n - 1)
    fits = []
    for length in (1, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512):
        shapes = np.clip((np.arange(n) - starts[:, None]) / length, 0, 1)
        shapes -= shapes.mean(axis=1, keepdims=True)
        explained = np.maximum((shapes * centred).sum(axis=1), 0) ** 2 / (shapes * shapes).sum(axis=1)
        start = int(explained.argmax())
        fits.append((explained[start], length, max(0, n - start - length)))
    step, best = fits[0], max(fits)
    noise = ((centred * centred).sum() - best[0]) / n
    return best[1:] if best[0] - step[0] > 6 * noise else step[1:]
