"""Model drift of one asset: its labels have stopped meaning what they did.

The forest adapts within a few rows, so its own accuracy can hide a change. The judge is a frozen copy
of it from a while ago, and an episode is raised when the judge's misses rise.
"""

from itertools import pairwise

import msgspec
import numpy as np

from driftwarden.models.arrays import bind
from driftwarden.models.forest.classifier import MAX_CLASSES, CDMPClassifier
from driftwarden.models.forest.judge import Judge
from driftwarden.models.forest.shift import ALARM, MissSum, fit_rise
from driftwarden.schemas.outputs import Alert, DriftType
from driftwarden.schemas.records import Rows
from driftwarden.schemas.stored import State, from_state, to_state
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


class _Progress(msgspec.Struct):
    rows: int = 0  # labelled
    classes: int = 0
    fresh: int = 0  # the row at which a class or tag last appeared, or an episode last cleared
    frozen: int = 0  # the row of the last copy
    excess: list[float] = msgspec.field(default_factory=lambda: [0.0])  # the judge's extra misses, by block
    judge_misses: int = 0  # in this block
    judge_rate: float = 0.0  # its miss rate, and the forest's accuracy, when there was last no evidence
    accuracy: float = 0.0


class _Episode(msgspec.Struct):
    raised: int  # the row
    wait: int  # rows until its type can be told
    onset: int
    misses: list[int]  # since the raise: the judge's, then each past concept's
    hits: int = 0  # the forest's, since the last review
    best_hits: int = -1  # at any review
    drift_type: DriftType | None = None
    updates: int = 0


class _Concept(msgspec.Struct):
    judge: Judge
    miss_rate: float
    last_seen: int


class ModelDrift:
    def __init__(self, asset: str, severity: int) -> None:
        self._episodes = EpisodeAlerts(asset, "model_drift", severity, EpisodeState())
        # Smaller than the defaults, as a worker holds one for each labelled asset.
        self._forest = CDMPClassifier(pool_size=20, max_nodes=255, window=1024)
        self._codes: dict[str, int] = {}
        self._copies: list[Judge] = []  # the judge, then the one that will follow it
        self._concepts: list[_Concept] = []
        self._sum, self._progress = MissSum(), _Progress()
        self._open: _Episode | None = None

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
            ends = range(start + BLOCK - self._progress.rows % BLOCK, stop, BLOCK)
            for first, end in pairwise([start, *ends, stop]):
                self._absorb(arranged[first - start : end - start], tags, codes[first:end], times[first:end])
                if self._progress.rows % BLOCK == 0:
                    alerts += self._decide(int(times[end - 1] if now is None else now))
        return alerts

    def _code(self, label: str) -> int:
        if label and len(self._codes) < MAX_CLASSES:
            return self._codes.setdefault(label, len(self._codes))
        return self._codes.get(label, -1)

    def _absorb(self, values: np.ndarray, tags: tuple, codes: np.ndarray, times: np.ndarray) -> None:
        """Takes rows that lie within one block."""
        progress, labels = self._progress, codes.tolist()
        if max(labels) >= progress.classes or tags != self._forest.tags:
            progress.classes = max(progress.classes, max(labels) + 1)
            progress.fresh = progress.rows // BLOCK * BLOCK
        progress.rows += len(labels)
        verdicts = [copy.test(values, codes) for copy in self._copies]
        if self._open:
            self._open.hits += int(np.sum(self._forest.predict_learn(values, labels, tags) == codes))
            earlier = [past.judge.test(values, codes) for past in self._concepts]
            for index, verdict in enumerate([verdicts[0], *earlier]):
                self._open.misses[index] += int(np.sum(verdict != codes))
        else:
            self._forest.learn(values, labels, tags)
        if verdicts:
            for label, predicted, time in zip(labels, verdicts[0].tolist(), times.tolist(), strict=True):
                progress.excess[-1] += self._sum.add(label, predicted, time, self._copies[0])
                progress.judge_misses += predicted != label

    def _decide(self, time: int) -> list[Alert]:
        progress, alerts = self._progress, []
        if self._open:
            if (progress.rows - self._open.raised) % _SPAN == 0:
                alerts = self._review(self._open, time)
        elif self._sum.evidence >= ALARM:
            wait = min(max(_SPAN, 2 * self._sum.rows), _HISTORY * BLOCK // 2)
            onset = min(self._sum.onset, time)
            self._open = _Episode(progress.rows, wait, onset, [0] * (1 + len(self._concepts)))
            message = "The labels no longer fit what was learned from earlier labels"
            alerts = [self._episodes.report(time, onset, message)]
        else:
            self._keep_up()
        progress.excess, progress.judge_misses = [*progress.excess[1 - _HISTORY :], 0.0], 0
        return alerts

    def _keep_up(self) -> None:
        """While nothing points to a change, the present counts as usual and the judge is renewed."""
        progress = self._progress
        age = progress.rows - progress.fresh
        blocks = min(1 + age / _SPAN, 64)  # that the judge's rate averages over
        progress.judge_rate += (progress.judge_misses / BLOCK - progress.judge_rate) / blocks
        if self._sum.evidence < 1:
            progress.accuracy = self.accuracy or 0.0
            self._sum.settle()
            for copy in self._copies:
                copy.settle()
        # Ever longer gaps let a slow drift add up. A judge renewed within a run would only repeat its label.
        spans = (progress.rows - progress.frozen) // max(_SPAN, age // 3)
        if not self._copies:
            self._renew([])
        elif spans and self._sum.run <= BLOCK and self._sum.evidence < ALARM / 4:
            judge, successor = self._copies[0], self._copies[-1]
            if len(successor.sure) >= min(2, len(judge.sure)):
                self._renew([successor])
            elif spans >= 2:
                self._renew([judge])

    def _renew(self, kept: list[Judge]) -> None:
        self._copies, self._progress.frozen = [*kept, self._forest.freeze()], self._progress.rows

    def _review(self, episode: _Episode, time: int) -> list[Alert]:
        progress = self._progress
        accuracy, improving = episode.hits / _SPAN, episode.hits > episode.best_hits
        episode.hits, episode.best_hits = 0, max(episode.hits, episode.best_hits)
        if progress.rows - episode.raised < episode.wait:
            return []
        rise, level = fit_rise(np.array(progress.excess))
        returned = self._returned(episode)
        drift_type: DriftType = "recurrent" if returned else "abrupt" if rise == 1 else "incremental"
        seen = {"last_seen": to_datetime(returned.last_seen)} if returned else {}
        if drift_type != episode.drift_type and episode.updates < 3:
            episode.drift_type, episode.updates = drift_type, episode.updates + 1
            message = f"The meaning of the labels has {_HOW[drift_type]}; accuracy is {accuracy:.0%}"
            return [self._episodes.report(time, episode.onset, message, drift_type, **seen)]
        recovered = accuracy >= progress.accuracy - 0.02
        if level < rise / 2 or (improving and not recovered):
            return []
        reason = "recovered" if recovered else "settled"
        message = f"Accuracy has {reason} at {accuracy:.0%}; it was {progress.accuracy:.0%} before the change"
        left = _Concept(self._copies[0], progress.judge_rate, episode.onset)
        self._concepts = [*(past for past in self._concepts if past is not returned), left][-_CONCEPTS:]
        self._sum, self._open, progress.fresh, progress.excess = MissSum(), None, progress.rows, []
        self._renew([])
        return [self._episodes.clear(time, reason, message, drift_type, **seen)]

    def _returned(self, episode: _Episode) -> _Concept | None:
        """The past concept whose judge does as well as it used to, and clearly beats the present one."""
        rows, (present, *misses) = self._progress.rows - episode.raised, episode.misses
        if not misses:
            return None
        fewest = min(misses)
        past = self._concepts[misses.index(fewest)]
        usual = past.miss_rate * rows
        fits = fewest <= usual + max(0.02 * rows, 2 * usual**0.5) and fewest < present - present**0.5
        return past if fits else None

    def state(self) -> State:
        return {
            "forest": self._forest.state(),
            "labels": list(self._codes),
            "concepts": [[to_state(past.judge), past.miss_rate, past.last_seen] for past in self._concepts],
            "copies": [to_state(copy) for copy in self._copies],
            "sum": msgspec.to_builtins(self._sum),
            "progress": msgspec.to_builtins(self._progress),
            "open": msgspec.to_builtins(self._open),
            "episodes": to_state(self._episodes.state),
        }

    def restore(self, state: State) -> None:
        self._forest = CDMPClassifier.from_state(state["forest"])
        self._codes = {label: code for code, label in enumerate(state["labels"])}
        self._concepts = [_Concept(from_state(Judge, judge), *rest) for judge, *rest in state["concepts"]]
        self._copies = [from_state(Judge, copy) for copy in state["copies"]]
        self._sum = msgspec.convert(state["sum"], MissSum)
        self._progress = msgspec.convert(state["progress"], _Progress)
        self._open = state["open"] and msgspec.convert(state["open"], _Episode)
        self._episodes.state = from_state(EpisodeState, state["episodes"])


def compile_forest() -> None:
    """Compiles every kernel that a watch uses, so that an asset's first labels do not wait for it."""
    values = np.random.default_rng(0).random((512, 2))
    flipped = np.arange(len(values)) >= 256
    labels = np.where((values[:, 0] > 0.5) ^ flipped, "high", "low").tolist()
    ModelDrift("", 1).learn(Rows("", ("a", "b"), np.arange(len(values)), values, labels=labels))
