"""Model drift of one asset: its labels have stopped meaning what they did.

The forest adapts within a few rows, so its own accuracy can hide a change. The judge is a frozen copy
of it from a while ago, and an episode is raised when the judge's misses rise.
"""

from itertools import pairwise

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from driftwarden.models.arrays import bind
from driftwarden.models.forest.classifier import MAX_CLASSES, CDMPClassifier
from driftwarden.models.forest.judge import Judge
from driftwarden.models.forest.shift import ALARM, MissSum, fit_rise
from driftwarden.models.forest.state import ForestState
from driftwarden.schemas.migrations import drift as migrations
from driftwarden.schemas.outputs import Alert, DriftType
from driftwarden.schemas.records import Rows
from driftwarden.schemas.stored import stored
from driftwarden.schemas.times import to_datetime
from driftwarden.stages.alerting.episodes import EpisodeAlerts, EpisodeState

BLOCK = 32  # labelled rows between decisions
_SPAN = 256  # rows between reviews of an episode, and the least between two frozen copies
_HISTORY = 384  # blocks
_CONCEPTS = 6  # past judges kept
_HOW = {
    "abrupt": "changed at once",
    "incremental": "been shifting",
    "recurrent": "gone back to an earlier one",
}


@stored()
class _Progress(Struct):
    rows: int = 0  # labelled
    classes: int = 0
    fresh: int = 0  # the row at which a class or tag last appeared, or an episode last cleared
    frozen: int = 0  # the row of the last copy
    excess: list[float] = field(default_factory=lambda: [0.0])  # the judge's extra misses, by block
    judge_misses: int = 0  # in this block
    judge_rate: float = 0.0  # its miss rate, and the forest's accuracy, when there was last no evidence
    accuracy: float = 0.0


@stored(migrations.change_from_1)
class _Change(Struct):
    """The one behind the open episode."""

    raised: int  # the row
    wait: int  # rows until its type can be told
    onset: int
    past_misses: list[int]  # of each past concept's judge, since the raise
    misses: int = 0  # the same of the present judge
    hits: int = 0  # the forest's, since the last review
    best_hits: int = -1  # at any review
    drift_type: DriftType | None = None
    updates: int = 0


@stored(migrations.concept_from_1)
class _Concept(Struct):
    judge: Judge
    miss_rate: float
    last_seen: int


@stored(migrations.model_drift_from_1)
class ModelDriftState(Struct):
    forest: ForestState | None = None
    labels: list[str] = []  # the forest's classes are positions here
    concepts: list[_Concept] = []
    judge: Judge | None = None
    successor: Judge | None = None  # the copy that will follow it
    sum: MissSum = field(default_factory=MissSum)
    progress: _Progress = field(default_factory=_Progress)
    open: _Change | None = None
    episodes: EpisodeState = field(default_factory=EpisodeState)


class ModelDrift:
    def __init__(self, asset: str, severity: int, state: ModelDriftState) -> None:
        self._state = state
        self._episodes = EpisodeAlerts(asset, "model_drift", severity, state.episodes)
        self._codes = {label: code for code, label in enumerate(state.labels)}
        if state.forest:
            self._forest = CDMPClassifier.resume(state.forest)
        else:  # smaller than the defaults, as a worker holds one for each labelled asset
            self._forest = CDMPClassifier(pool_size=20, max_nodes=255, window=1024)
        state.forest = None  # it keeps its own

    @property
    def state(self) -> ModelDriftState:
        return replace(self._state, forest=self._forest.stored, labels=list(self._codes))

    @property
    def accuracy(self) -> float | None:
        """The forest's running accuracy, from 0 to 1, over about the last 1,000 labelled rows."""
        return self._forest.accuracy

    def learn(self, rows: Rows, now: int | None = None) -> list[Alert]:
        """Predicts, then learns, the rows that have a label. Alerts carry `now`, or else their row's time."""
        codes = np.array([self._code(label) for label in rows.labels or ()], np.int64)
        kept = np.flatnonzero(codes >= 0)
        if not len(kept):
            return []
        codes, times, values = codes[kept], rows.times[kept], rows.values.take(kept, axis=0)
        # A tag joins at its first value, so that it makes no difference which call first names it.
        joining: dict[int, list[str]] = {}
        if rows.tags != self._forest.tags:
            present, known = np.isfinite(values), set(self._forest.tags)
            for column, tag in enumerate(rows.tags):
                if tag not in known and present[:, column].any():
                    joining.setdefault(int(present[:, column].argmax()), []).append(tag)
        alerts = []
        for start, stop in pairwise(sorted({0, *joining, len(kept)})):
            tags = (*self._forest.tags, *sorted(joining.get(start, ())))
            arranged = bind(values[start:stop], rows.tags, tags)
            ends = range(start + BLOCK - self._state.progress.rows % BLOCK, stop, BLOCK)
            for first, end in pairwise([start, *ends, stop]):
                self._absorb(arranged[first - start : end - start], tags, codes[first:end], times[first:end])
                if self._state.progress.rows % BLOCK == 0:
                    alerts += self._decide(int(times[end - 1] if now is None else now))
        return alerts

    def _code(self, label: str) -> int:
        if label and len(self._codes) < MAX_CLASSES:
            return self._codes.setdefault(label, len(self._codes))
        return self._codes.get(label, -1)

    def _absorb(self, values: np.ndarray, tags: tuple, codes: np.ndarray, times: np.ndarray) -> None:
        """Takes rows that lie within one block."""
        state = self._state
        progress, labels = state.progress, codes.tolist()
        if max(labels) >= progress.classes or tags != self._forest.tags:
            progress.classes = max(progress.classes, max(labels) + 1)
            progress.fresh = progress.rows // BLOCK * BLOCK
        progress.rows += len(labels)
        verdict = state.judge.test(values, codes) if state.judge else None
        if state.successor:
            state.successor.test(values, codes)
        if change := state.open:
            change.hits += int(np.sum(self._forest.predict_learn(values, labels, tags) == codes))
            change.misses += int(np.sum(verdict != codes))
            for index, past in enumerate(state.concepts):
                change.past_misses[index] += int(np.sum(past.judge.test(values, codes) != codes))
        else:
            self._forest.learn(values, labels, tags)
        if state.judge and verdict is not None:
            for label, predicted, time in zip(labels, verdict.tolist(), times.tolist(), strict=True):
                progress.excess[-1] += state.sum.add(label, predicted, time, state.judge)
                progress.judge_misses += predicted != label

    def _decide(self, time: int) -> list[Alert]:
        state = self._state
        progress, alerts = state.progress, []
        if state.open:
            if (progress.rows - state.open.raised) % _SPAN == 0:
                alerts = self._review(state.open, time)
        elif state.sum.evidence >= ALARM:
            wait = min(max(_SPAN, 2 * state.sum.rows), _HISTORY * BLOCK // 2)
            onset = min(state.sum.onset, time)
            state.open = _Change(progress.rows, wait, onset, [0] * len(state.concepts))
            message = "The labels no longer fit what was learned from earlier labels"
            alerts = [self._episodes.report(time, onset, message)]
        else:
            self._keep_up()
        progress.excess, progress.judge_misses = [*progress.excess[1 - _HISTORY :], 0.0], 0
        return alerts

    def _keep_up(self) -> None:
        """While nothing points to a change, the present counts as usual and the judge is renewed."""
        state = self._state
        progress = state.progress
        age = progress.rows - progress.fresh
        blocks = min(1 + age / _SPAN, 64)  # that the judge's rate averages over
        progress.judge_rate += (progress.judge_misses / BLOCK - progress.judge_rate) / blocks
        if state.sum.evidence < 1:
            progress.accuracy = self.accuracy or 0.0
            state.sum.settle()
            for copy in filter(None, (state.judge, state.successor)):
                copy.settle()
        # Ever longer gaps let a slow drift add up. A judge renewed within a run would only repeat its label.
        spans = (progress.rows - progress.frozen) // max(_SPAN, age // 3)
        if not state.judge:
            self._renew(None)
        elif spans and state.sum.run <= BLOCK and state.sum.evidence < ALARM / 4:
            judge, successor = state.judge, state.successor or state.judge
            if len(successor.sure) >= min(2, len(judge.sure)):
                self._renew(successor)
            elif spans >= 2:
                self._renew(judge)

    def _renew(self, kept: Judge | None) -> None:
        """A new copy follows the one that is kept, or else is the judge at once."""
        state = self._state
        copy, state.progress.frozen = self._forest.freeze(), state.progress.rows
        state.judge, state.successor = (kept, copy) if kept else (copy, None)

    def _review(self, change: _Change, time: int) -> list[Alert]:
        state = self._state
        progress = state.progress
        accuracy, improving = change.hits / _SPAN, change.hits > change.best_hits
        change.hits, change.best_hits = 0, max(change.hits, change.best_hits)
        if progress.rows - change.raised < change.wait:
            return []
        rise, level = fit_rise(np.array(progress.excess))
        returned = self._returned(change)
        drift_type: DriftType = "recurrent" if returned else "abrupt" if rise == 1 else "incremental"
        seen = {"last_seen": to_datetime(returned.last_seen)} if returned else {}
        if drift_type != change.drift_type and change.updates < 3:
            change.drift_type, change.updates = drift_type, change.updates + 1
            message = f"The meaning of the labels has {_HOW[drift_type]}; accuracy is {accuracy:.0%}"
            return [self._episodes.report(time, change.onset, message, drift_type, **seen)]
        recovered = accuracy >= progress.accuracy - 0.02
        if level < rise / 2 or (improving and not recovered):
            return []
        reason = "recovered" if recovered else "settled"
        message = f"Accuracy has {reason} at {accuracy:.0%}; it was {progress.accuracy:.0%} before the change"
        assert state.judge
        left = _Concept(state.judge, progress.judge_rate, change.onset)
        state.concepts = [*(past for past in state.concepts if past is not returned), left][-_CONCEPTS:]
        state.sum, state.open, progress.fresh, progress.excess = MissSum(), None, progress.rows, []
        self._renew(None)
        return [self._episodes.clear(time, reason, message, drift_type, **seen)]

    def _returned(self, change: _Change) -> _Concept | None:
        """The past concept whose judge does as well as it used to, and clearly beats the present one."""
        state = self._state
        rows, present, misses = state.progress.rows - change.raised, change.misses, change.past_misses
        if not misses:
            return None
        fewest = min(misses)
        past = state.concepts[misses.index(fewest)]
        usual = past.miss_rate * rows
        fits = fewest <= usual + max(0.02 * rows, 2 * usual**0.5) and fewest < present - present**0.5
        return past if fits else None


def compile_forest() -> None:
    """Compiles every kernel that `ModelDrift` uses, so that an asset's first labels do not wait for it."""
    values = np.random.default_rng(0).random((512, 2))
    flipped = np.arange(len(values)) >= 256
    labels = np.where((values[:, 0] > 0.5) ^ flipped, "high", "low").tolist()
    ModelDrift("", 1, ModelDriftState()).learn(
        Rows("", ("a", "b"), np.arange(len(values)), values, labels=labels)
    )
