"""`CPKerNN`: fault classes with calibrated confidence, for arrays and data frames."""

import warnings
from itertools import pairwise
from typing import Any, Self

import numpy as np

from driftwarden.errors import UserError
from driftwarden.models.arrays import as_rows, column_names, columns_of, frame_rows
from driftwarden.models.kernn.examples import MAX_CLASSES, Examples
from driftwarden.models.kernn.parts import EVERYTHING, Parts
from driftwarden.models.kernn.sampling import in_time_order
from driftwarden.models.kernn.temporal import Reader, TemporalModel
from driftwarden.models.kernn.training import Run, fit_temporal
from driftwarden.models.kernn.transductive import TransductiveModel
from driftwarden.models.kernn.verdicts import Finding, finding, judge, level_of, shortfall
from driftwarden.schemas.records import NORMAL

_KEPT_ROWS = 16_000
_GROWTH = 0.25


class CPKerNN:
    """A conformal predictor on nearest neighbours under a learned metric and an optimised kernel.

    Each class gets a p-value, and the classes with a p-value above `1 - confidence` form a set that holds
    the true class for that share of rows. Pass `runs` whenever rows are in time order: the model then
    uses time features, and calibrates on held-out stretches. Without `runs`, rows are taken as
    independent draws, and the p-values are the paper's exact transductive ones. If they plainly are not,
    `fit` warns and calibrates on held-out stretches all the same, without time features.

    `per_class` makes the level hold within each class and not only on average, at the cost of larger
    sets. `bag_size` bounds the rows kept as neighbours without `runs`: more is sharper and slower.

    >>> rng = np.random.default_rng(0)
    >>> X, y = rng.normal(size=(400, 3)), np.repeat(["normal", "leak"], 200)
    >>> X[200:, 0] += 8
    >>> CPKerNN(seed=0).fit(X, y).diagnose([[8.0, 0.0, 0.0]])[0].classes
    ['leak']

    Yang, Luo, Wang, Peng and Mi, "Optimized Kernel-Based Conformal Predictor for Online Fault
    Detection", Journal of Tianjin University 42(7), 2009.
    """

    classes_: np.ndarray
    """The columns of the p-values: sorted by `fit`, and then new classes as `learn` meets them."""

    def __init__(
        self, seed: int = 0, *, per_class: bool = False, bag_size: int = 4096, parts: Parts = EVERYTHING
    ) -> None:
        if bag_size < 4 * MAX_CLASSES:
            raise UserError(f"bag_size must be at least {4 * MAX_CLASSES}")
        self.seed, self.per_class, self.bag_size, self.parts = seed, per_class, bag_size, parts
        self._exact: TransductiveModel | None = None
        self._temporal: dict[bool, TemporalModel] = {}  # with time features, and without
        self._width = 0

    def fit(self, X: Any, y: Any, runs: Any = None) -> Self:
        """Rows with the same id in `runs` are consecutive in time. The label "normal" means healthy."""
        tags = column_names(X)
        rows = _finite(as_rows(X))
        if not rows.shape[1]:
            raise UserError("fitting needs at least one tag")
        classes, labels = _classes(_labels(y, len(rows)), [])
        if len(classes) < 2:
            raise UserError(f"fitting needs rows of at least two classes, but got {classes}")
        groups = _groups(runs, len(rows))
        self.classes_, self._tags, self._width = _array(classes), tags, rows.shape[1]
        self._exact, self._temporal, self._has_runs = None, {}, runs is not None
        if runs is None and not in_time_order(rows, labels):
            self._exact = TransductiveModel(
                rows, labels, self.per_class, self.bag_size, self.seed, self.parts
            )
            return self
        if runs is None:
            warnings.warn(
                "these rows are in time order, so they are calibrated in blocks: "
                "pass `runs` for much smaller sets, or shuffle them if new rows are drawn from among them",
                stacklevel=2,
            )
        stretches = [Run(rows[group], labels[group]) for group in groups.values()]
        self._examples, self._open_run = Examples(), None
        for stretch in stretches:
            self._examples.add_run(stretch, _KEPT_ROWS)
        self._fresh = np.zeros(MAX_CLASSES, np.int64)
        self._temporal[self._has_runs] = self._fit_temporal(stretches, self._has_runs)
        return self

    def learn(self, X: Any, y: Any, runs: Any = None) -> Self:
        """Adds labelled rows, of new classes too.

        Independent rows join the bag at once. Rows in runs are kept, and the model is fitted again when
        a class is new or has grown by a quarter. A run goes on from the last call if it has the same id.
        """
        rows = self._rows(X)
        classes, labels = _classes(_labels(y, len(rows)), self.classes_.tolist())
        if self._exact is not None:
            self._exact.learn(rows, labels)
        elif runs is None and self._has_runs:
            raise UserError("this model was fitted with `runs`, so `learn` needs them too")
        else:
            for name, group in _groups(runs, len(rows)).items():
                run = Run(rows[group], labels[group])
                self._examples.add_run(run, _KEPT_ROWS, follows=name == self._open_run)
                self._open_run = name
            self._fresh += np.bincount(labels, minlength=MAX_CLASSES)
            if (self._fresh > _GROWTH / (1 + _GROWTH) * self._examples.counts).any():
                self._temporal, self._fresh = {}, np.zeros_like(self._fresh)
        self.classes_ = _array(classes)
        return self

    def p_values(self, X: Any, runs: Any = None) -> np.ndarray:
        """Rows x classes. Each call starts its runs afresh: use `stream` to go on with one."""
        return self._evaluate(X, runs)[0]

    def predict(self, X: Any, runs: Any = None) -> np.ndarray:
        """Each row's best class."""
        p_values, scores = self._evaluate(X, runs)
        return self.classes_[np.lexsort((scores, -p_values))[:, 0]]

    def predict_set(self, X: Any, runs: Any = None, confidence: float = 0.95) -> np.ndarray:
        """Rows x classes: whether the class is in the row's prediction set."""
        return self.p_values(X, runs) > level_of(confidence)

    def diagnose(self, X: Any, runs: Any = None, confidence: float = 0.95) -> list[Finding]:
        """Each row's best class, set, p-values, confidence, credibility and status."""
        level, names = level_of(confidence), self.classes_.tolist()
        p_values, scores = self._evaluate(X, runs)
        lacking = self.lacking(confidence)
        calibrated = np.array([name not in lacking for name in names])
        return [
            finding(names, p.tolist(), level, *judge(p, score, level, calibrated))
            for p, score in zip(p_values, scores, strict=True)
        ]

    def lacking(self, confidence: float = 0.95) -> dict[Any, int]:
        """The classes that are uncalibrated at this confidence, each with how many more rows it needs."""
        self._require_fit()
        model = self._exact or self._in_time(True)
        return shortfall(self.classes_.tolist(), model.held_out_rows, confidence)

    def stream(self) -> "Stream":
        """One run, to be given in batches of any size. It keeps the model as it is now."""
        self._require_fit()
        if not self._has_runs:
            raise UserError("this model was fitted without `runs`, so it has no memory: call `p_values`")
        return Stream(self, Reader(self._in_time(True), self.per_class))

    def _evaluate(self, X: Any, runs: Any) -> tuple[np.ndarray, np.ndarray]:
        rows = self._rows(X)
        if self._exact is not None:
            return self._exact.p_values(rows)
        model = self._in_time(runs is not None)
        out = np.empty((2, len(rows), len(self.classes_)))
        for group in _groups(runs, len(rows)).values():
            out[:, group] = Reader(model, self.per_class).read(rows[group], follows=False)
        return out[0], out[1]

    def _in_time(self, time_features: bool) -> TemporalModel:
        time_features = time_features and self._has_runs
        if time_features not in self._temporal:
            runs = [run for _, run in self._examples.runs()]
            self._temporal[time_features] = self._fit_temporal(runs, time_features)
        return self._temporal[time_features]

    def _fit_temporal(self, runs: list[Run], time_features: bool) -> TemporalModel:
        classes = self.classes_.tolist()
        healthy = classes.index(NORMAL) if NORMAL in classes else None
        parts = self.parts._replace(time_features=time_features and self.parts.time_features)
        return fit_temporal(runs, len(classes), healthy, parts)[0]

    def _require_fit(self) -> None:
        if not self._width:
            raise UserError("call `fit` first")

    def _rows(self, X: Any) -> np.ndarray:
        """A data frame's columns bind by name, and an absent one is missing."""
        self._require_fit()
        if not (self._tags and hasattr(X, "columns")):
            return _finite(as_rows(X, self._width))
        names = column_names(X)
        absent = columns_of(self._tags, names) < 0
        if 2 * absent.sum() > len(absent):
            raise UserError(f"most of the model's tags are absent, such as {self._tags[absent.argmax()]!r}")
        return _finite(frame_rows(X, names, self._tags))


class Stream:
    def __init__(self, model: CPKerNN, reader: Reader) -> None:
        self._model, self._reader, self._started = model, reader, False

    def p_values(self, X: Any) -> np.ndarray:
        """For the next rows of the run."""
        rows = self._model._rows(X)
        follows, self._started = self._started, self._started or len(rows) > 0
        return self._reader.read(rows, follows)[0]


def _finite(rows: np.ndarray) -> np.ndarray:
    """A copy in which an infinity is missing."""
    return np.where(np.isinf(rows), np.nan, rows)


def _labels(values: Any, rows: int, name: str = "y") -> list[Any]:
    if np.ndim(values) != 1 or len(values) != rows:
        raise UserError(
            f"{name} must have one entry for each of the {rows} rows, but has the shape {np.shape(values)}"
        )
    entries = values.tolist() if hasattr(values, "tolist") else list(values)
    if any(
        entry is None or ((entry == entry) is not True and not isinstance(entry, np.generic))
        for entry in set(entries)
    ):
        raise UserError(f"{name} has missing entries: leave those rows out")
    return entries


def _classes(labels: list[Any], known: list[Any]) -> tuple[list[Any], np.ndarray]:
    classes = known + sorted(set(labels) - set(known), key=lambda name: (isinstance(name, str), name))
    if len(classes) > MAX_CLASSES:
        raise UserError(f"there are {len(classes)} classes, and at most {MAX_CLASSES} are supported")
    return classes, columns_of(labels, classes)


def _array(classes: list[Any]) -> np.ndarray:
    mixed = len({isinstance(name, str) for name in classes}) > 1
    return np.array(classes, object if mixed else None)


def _groups(runs: Any, rows: int) -> dict[Any, np.ndarray]:
    """The rows of each run, in the order in which the runs appear. Without `runs`, all rows are one."""
    if runs is None:
        return {None: np.arange(rows)}
    entries = _labels(runs, rows, "runs")
    names = list(dict.fromkeys(entries))
    numbers = columns_of(entries, names)
    order, edges = np.argsort(numbers, kind="stable"), np.cumsum([0, *np.bincount(numbers)])
    return {name: order[start:end] for name, (start, end) in zip(names, pairwise(edges), strict=True)}
