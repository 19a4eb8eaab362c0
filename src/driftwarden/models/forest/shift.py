"""Whether a judge has begun to miss more rows than it used to, and the shape of that rise."""

import math

import numpy as np
from msgspec import Struct

from driftwarden.models.forest.judge import Judge
from driftwarden.schemas.stored import stored

ALARM = 14.0  # a log likelihood ratio
_ODDS = 2.0  # the rise in the odds of a miss that is tested for
_LOWEST_RATE = 0.05
_LONG_RUN = 4  # rows of one label
_RUN_WEIGHT = 1 / 8


@stored()
class _Class(Struct):
    weight: float = 0.0  # of its rows so far
    rate: float = 0.0  # of misses
    usual: float = 1.0  # an upper bound on that rate, from when there was no evidence
    run: int = _LONG_RUN + 1  # the length of its previous run


@stored()
class MissSum(Struct):
    """Page's cumulative sum over the misses, each judged by the usual miss rate of its own class.

    So a change in how common the classes are is no evidence, and nor is a class that is new. Rows in long
    runs of one label repeat each other: they count for less, and only between classes that are clearly apart.
    """

    evidence: float = 0.0
    onset: int = 0  # the time of the first row behind the evidence
    rows: int = 0  # since then
    label: int = 0  # of the present run
    run: int = 0  # its length
    classes: list[_Class] = []

    def add(self, label: int, predicted: int, time: int, judge: Judge) -> float:
        """Takes a row that the judge has predicted. Returns its miss less the usual rate, if it counts."""
        while len(self.classes) <= max(label, predicted):
            self.classes.append(_Class())
        if label != self.label:
            self.classes[self.label].run, self.label, self.run = self.run, label, 0
        if self.evidence == 0:
            self.onset, self.rows = time, 0
        self.run += 1
        self.rows += 1
        if label not in judge.known:
            return 0.0
        own, missed = self.classes[label], predicted != label
        in_run = self.run > _LONG_RUN or own.run > _LONG_RUN
        weight = _RUN_WEIGHT if in_run else 1.0
        own.weight += weight
        own.rate += (missed - own.rate) * 3 * weight / (own.weight + 2 * weight)  # early rows fade
        if self.classes[predicted].usual == 1 or (
            in_run and not (label in judge.sure and predicted in judge.sure)
        ):
            return 0.0
        ratio = (_ODDS if missed else 1.0) / (1 + (_ODDS - 1) * own.usual)
        self.evidence = max(0.0, self.evidence + weight * math.log(ratio))
        return missed - own.usual

    def settle(self) -> None:
        """Takes the rates so far as the usual ones."""
        for own in self.classes:
            if own.weight:
                doubt = 2 * math.sqrt(own.rate * (1 - own.rate) / own.weight) + 2 / own.weight
                own.usual = min(1.0, max(_LOWEST_RATE, own.rate + doubt))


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
