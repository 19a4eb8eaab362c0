"""Says which tags are wrong, and what they should read."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from driftwarden.models.cdmp.accepting import Accepted, look_back
from driftwarden.models.cdmp.baseline import Name
from driftwarden.models.cdmp.events import InvolvedTag
from driftwarden.models.cdmp.evidence import FADED, SPREAD
from driftwarden.models.cdmp.expectation import EXPECTED, FIT, LEVEL, UNIT
from driftwarden.models.cdmp.onset import sharpened
from driftwarden.models.cdmp.tracing import mean_of
from driftwarden.models.cdmp.watch import Loop

_WINDOW = 96  # most rows behind a description
_TIE = 0.5  # of a suspect's FIT: power that is low for the wind is also wind that is high for the power
_PLAIN = 5.0  # deviations: more than a rare state of the other tags can explain
_PRESENT = 16  # rows behind a tag's value, if they show its deviation


class Symptoms:
    """The recent rows, read with the suspects set aside."""

    def __init__(self, loop: Loop, concept: Accepted, names: Sequence[Name]) -> None:
        self._loop, self._concept, self._names = loop, concept, names
        inputs = loop.history.recent(loop.history.row - _WINDOW)
        self._values, self._first = inputs[:, loop.layout.given :], loop.history.row - len(inputs)
        self._inputs = inputs
        # Suspects are taken one a row, so at a raise there may be more to come.
        aside = (loop.evidence.suspects > 0) | (loop.evidence.shares[LEVEL] > 1)
        self._results = look_back(loop, concept, inputs, aside).results

    def wrong(self, since: int) -> list[int]:
        """The worst first: the suspects, those past a hard limit, and one that is only unsteady.

        Its STEP spoils its neighbours', which are not set aside, so only the strongest is believed.
        """
        evidence, tuning, values = self._loop.evidence, self._loop.tuning, self._values[-1]
        scores, told = evidence.scores, self._loop.history.bars > 1
        named = (
            (evidence.suspects > 0) & ((scores > 1) | told) | (values < tuning.lows) | (values > tuning.highs)
        )
        fits = self._results[self._window(since), FIT]
        sizes = mean_of((fits - named * mean_of(fits)) ** 2) * (scores >= min(FADED, scores.max()))
        strongest = int(np.lexsort((scores, sizes))[-1])
        named[strongest] |= not named.any() or evidence.shares[SPREAD, strongest] > 1
        return sorted(np.flatnonzero(named).tolist(), key=lambda j: -scores[j])

    def rival(self, j: int, since: int) -> InvolvedTag | None:
        """A tag that would explain a suspect's misfit about as well, unless the suspect stands out."""
        suspects, window = self._loop.evidence.suspects.copy(), self._window(since)
        if not suspects[j] or np.abs(mean_of(self._results[window, : FIT + 1, j])).max() > _PLAIN:
            return None
        suspects[j] = 0
        results = look_back(self._loop, self._concept, self._inputs, suspects).results
        fits = results[window, FIT]
        along = np.abs(mean_of(fits * fits[:, [j]])) * (suspects == 0)
        own, along[j] = along[j], 0
        rival = int(along.argmax())
        if along[rival] <= _TIE * own:
            return None
        if self.onset([j], 0) is not None:  # then the wrong tag itself must have jumped
            values = self._values[np.isfinite(self._values[:, rival]), rival]
            error = mean_of(self._values[window, rival] - results[window, EXPECTED, rival])
            if np.abs(values[2:] - values[:-2]).max(initial=0) < abs(error) / 2:
                return None
        return replace(self.tag(rival, since, results), is_rival=True)

    def onset(self, wrong: list[int], earliest: int) -> int | None:
        """The row of a clear step among the recent ones."""
        start = max(earliest - self._first, 0)
        row = sharpened(self._results[start:, [LEVEL, FIT]][:, :, wrong].reshape(-1, 2 * len(wrong)))
        return None if row is None else self._first + start + row

    def tag(self, j: int, since: int, results: np.ndarray | None = None) -> InvolvedTag:
        loop, concept, window = self._loop, self._concept, self._window(since)
        tag, shares = loop.layout.tags[loop.layout.conditions + j], loop.evidence.shares[:, j]
        source = loop.layout.sources[loop.layout.conditions + j]
        signal = LEVEL if shares[FIT] < FADED < shares[LEVEL] else FIT
        known = np.isfinite(self._values[:, j])
        known[: window.start] &= not known[window].any()
        values = self._values[known, j].astype(float)
        results = (self._results if results is None else results)[known, :, j].astype(float)
        if not len(values):
            return InvolvedTag(self._names[j], float(tag["centre"]), float(tag["centre"]), "unsteady")
        expected = concept.offsets[j] + concept.gains[j] * results[:, EXPECTED]
        if signal == LEVEL:
            expected = values - results[:, LEVEL] * results[:, UNIT + LEVEL]
        errors = values - expected
        if turn := source["turn"] / tag["scale"]:
            errors -= turn * np.rint(errors / turn)
        shown = slice(
            -_PRESENT if errors[-_PRESENT:].mean() * errors.mean() > errors.mean() ** 2 / 2 else 0, None
        )
        value, error = (
            tag["centre"] + tag["scale"] * values[shown].mean(),
            tag["scale"] * errors[shown].mean(),
        )
        value, should = float(value), float(value - error)
        if source["turn"]:
            least = -180 if source["low"] < 0 else 0
            value = float(tag["centre"] + tag["scale"] * values[-1])
            should = float(least + (value - error - least) % source["turn"])
        for bound, passed in ((loop.tuning.highs[j], np.greater), (loop.tuning.lows[j], np.less)):
            if passed(values[-1], bound):
                limit, value = (float(tag["centre"] + tag["scale"] * own) for own in (bound, values[-1]))
                return InvolvedTag(self._names[j], should, value, "up" if value > limit else "down", limit)
        deviations = results[:, signal]
        swings = np.diff(np.sign(deviations[np.abs(deviations) > np.abs(deviations).max() / 3]))
        if shares[SPREAD] > FADED and np.count_nonzero(swings) > 1:
            return InvolvedTag(self._names[j], should, value, "unsteady")
        return InvolvedTag(self._names[j], should, value, "up" if error > 0 else "down")

    def _window(self, since: int) -> slice:
        return slice(max(min(since - self._first, len(self._values) - 2), 0), None)
