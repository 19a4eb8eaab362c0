"""CDMP for streams with labels: an online random forest with a pool of past trees."""

import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np

from driftwarden.errors import UserError
from driftwarden.models.arrays import Names, as_rows, bind, column_names, require_distinct
from driftwarden.models.forest.homes import update_regions
from driftwarden.models.forest.judge import Judge
from driftwarden.models.forest.layout import Forest
from driftwarden.models.forest.state import ForestState, Options, hashable, used_part, with_room
from driftwarden.models.forest.stream import UNLABELLED, new_forest, probabilities_of, review, run_rows
from driftwarden.schemas.stored import State, from_state, to_state

MAX_CLASSES = 256
MAX_FEATURES = 20_000


class CDMPClassifier:
    """Learns a labelled stream row by row, and follows it when the meaning of the inputs changes.

    ADWIN watches each tree's misses. A tree that drifts retires to a pool, and its seat goes to a
    pooled tree that fits the latest rows, or else to a new tree grown on them. See Han et al., Acta
    Electronica Sinica 51(7), 2023, section 3.2, and docs/classifier.md for the departures from it.

    Args:
        n_trees: Trees that vote. More are slower, and a little more accurate.
        seed: The same seed and rows give the same results, however the rows are cut into calls.
        pool_size: Past trees kept, five for each voting one by default. A concept needs `n_trees`.
        max_nodes: A tree of this size stops splitting. Its leaves go on learning.
        window: The latest rows kept, a power of two. Splits are chosen on them, so more allow finer leaves.
        regions: The density behind the region set, or None for no regions.
        linear: Whether a linear model votes beside the trees.

    >>> X = np.random.default_rng(0).random((5000, 2))
    >>> y = np.where(X[:, 0] > 0.5, "high", "low")
    >>> bool(np.mean(CDMPClassifier(seed=0).predict_learn(X, y) == y) > 0.99)
    True
    """

    _supervised = _multiclass = True  # river asks

    def __init__(
        self,
        n_trees: int = 10,
        seed: int | None = 0,
        *,
        pool_size: int | None = None,
        max_nodes: int = 1023,
        window: int = 8192,
        regions: Literal["fuzzy", "crisp"] | None = "fuzzy",
        linear: bool = True,
    ) -> None:
        if pool_size is None:
            pool_size = 5 * n_trees if isinstance(n_trees, int | np.integer) else 0
        options = Options(n_trees, pool_size, max_nodes, window, regions, bool(linear))
        options.check()
        forest = new_forest(n_trees, pool_size, max_nodes, window, seed)
        forest.head["linear"] = options.linear
        forest.head["regions_due"] = 0 if regions else np.iinfo(np.int64).max
        self._start(options, forest, (), [])

    def _start(self, options: Options, forest: Forest, tags: Names, classes: list[Any]) -> None:
        self._options, self._forest = options, forest
        self._name(tags, classes)
        if river := sys.modules.get("river.base"):  # its metrics accept only its own kind of classifier
            river.Classifier.register(CDMPClassifier)

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of their first appearance."""
        return self._answers[:-1].copy()

    @property
    def tags(self) -> Names:
        """The features' names, or their positions if they came without names."""
        return self._tags

    @property
    def accuracy(self) -> float | None:
        """The share of rows predicted rightly before they were learned, fading over about 1,000 rows."""
        head = self._forest.head[0]
        return float(head["accuracy"]) if head["rows"] > 1 else None

    @property
    def counts(self) -> dict[str, int]:
        """Rows learned; the trees' warnings, drifts and recalls from the pool so far; trees pooled now."""
        head, trees = self._forest.head[0], self._forest.trees
        pooled = int(np.count_nonzero(trees["n_nodes"])) - len(self._forest.seats)
        counts = {name: int(head[name]) for name in ("rows", "warnings", "drifts", "recalls")}
        return counts | {"pooled": pooled}

    def predict_learn(self, X: Any, y: Any, tags: Sequence[Hashable] | None = None) -> np.ndarray:
        """Predicts each row, then learns it. A row whose label is None or NaN is only predicted.

        Columns bind by name if X is a data frame or `tags` names them, and else by position. Before any
        label has been seen, the prediction is the zero of the labels' type: 0, "", False or None.
        """
        codes = self._learn(X, y, tags)  # first, as it may add classes
        return self._answers[codes]

    def learn(self, X: Any, y: Any, tags: Sequence[Hashable] | None = None) -> "CDMPClassifier":
        self._learn(X, y, tags)
        return self

    def predict(self, X: Any, tags: Sequence[Hashable] | None = None) -> np.ndarray:
        """Each row's class, or None while no label has been seen. It changes nothing."""
        rows = bind(*self._table(X, tags), self._tags)
        return self._answers[self._run(rows, np.full(len(rows), UNLABELLED))]

    def predict_proba(self, X: Any, tags: Sequence[Hashable] | None = None) -> np.ndarray:
        """Rows x `classes_`."""
        rows = bind(*self._table(X, tags), self._tags)
        probabilities = np.empty((len(rows), len(self._classes)))
        probabilities_of(self._forest, rows, probabilities)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def learn_one(self, x: Mapping[Hashable, Any], y: Hashable) -> None:
        self._learn([list(x.values())], [y], tuple(x))

    def predict_one(self, x: Mapping[Hashable, Any]) -> Any:
        rows = bind(*self._table([list(x.values())], tuple(x)), self._tags)
        code = self._run(rows, np.array([UNLABELLED]))[0]
        return self._classes[code] if self._classes else None

    def predict_proba_one(self, x: Mapping[Hashable, Any]) -> dict[Any, float]:
        [probabilities] = self.predict_proba([list(x.values())], tuple(x)).tolist()
        return dict(zip(self._classes, probabilities, strict=True))

    def freeze(self) -> Judge:
        """The voting trees as they are now."""
        return Judge.of(self._forest)

    @property
    def stored(self) -> ForestState:
        """A copy of all that `resume` needs, with only the nodes and rows in use."""
        return ForestState(self._options, list(self._tags), list(self._classes), used_part(self._forest))

    @classmethod
    def resume(cls, stored: ForestState) -> Self:
        tags, classes = tuple(map(hashable, stored.tags)), list(map(hashable, stored.classes))
        model = cls.__new__(cls)
        model._start(
            stored.options, with_room(stored.forest, stored.options, len(tags), len(classes)), tags, classes
        )
        return model

    def state(self) -> State:
        """`stored` as plain values and arrays."""
        return to_state(self.stored)

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls.resume(from_state(ForestState, state))

    def _table(self, X: Any, tags: Sequence[Hashable] | None) -> tuple[np.ndarray, Names]:
        """X as an array that kernels take, and the names of its columns."""
        if tags is None and hasattr(X, "columns"):
            tags = column_names(X)
            if self._tags and tags != self._tags and set(tags).isdisjoint(self._tags):
                raise UserError(f"no column is named as a tag of the model, such as {self._tags[0]!r}")
        if tags is None:
            rows = as_rows(X, len(self._tags) or None)
            return rows, self._tags or tuple(range(rows.shape[1]))
        if (names := tuple(tags)) != self._tags:
            require_distinct(names)
        return as_rows(X, len(names)), names

    def _learn(self, X: Any, y: Any, tags: Sequence[Hashable] | None) -> np.ndarray:
        rows, names = self._table(X, tags)
        labels = y.tolist() if hasattr(y, "tolist") else list(y)
        if len(labels) != len(rows):
            raise UserError(f"X has {len(rows)} rows, but y has {len(labels)} labels")
        try:
            distinct = dict.fromkeys(labels)
        except TypeError as error:
            raise UserError(f"y must hold one hashable label for each row: {error}") from error
        if names != self._tags or not distinct.keys() <= self._codes.keys():
            self._admit(names, distinct)
        codes = np.array([self._codes.get(label, UNLABELLED) for label in labels], np.int64)
        return self._run(bind(rows, names, self._tags), codes)

    def _admit(self, names: Names, labels: Iterable[Hashable]) -> None:
        """Makes room for new features and classes, or refuses them all."""
        tags = tuple(dict.fromkeys(self._tags + names))
        classes = list(dict.fromkeys([*self._classes, *map(_plain, filter(_is_label, labels))]))
        if len(classes) > MAX_CLASSES:
            raise UserError(
                f"{len(classes)} different labels are more than the {MAX_CLASSES} classes allowed"
            )
        if len(tags) > MAX_FEATURES:
            raise UserError(f"{len(tags)} features are more than the {MAX_FEATURES} allowed")
        if len(tags) > len(self._tags) or len(classes) > len(self._forest.slopes):
            self._forest = with_room(used_part(self._forest), self._options, len(tags), len(classes))
        if tags != self._tags or classes != self._classes:
            self._name(tags, classes)

    def _name(self, tags: Names, classes: list[Hashable]) -> None:
        self._tags, self._classes, self._answers = tags, classes, _answers(classes)
        self._codes = {label: code for code, label in enumerate(classes)}

    def _run(self, rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
        predicted = np.empty(len(rows), np.int64)
        done, warned = run_rows(self._forest, rows, codes, predicted)
        while warned:
            update_regions(self._forest, fuzzy=self._options.regions == "fuzzy")
            review(self._forest)
            more, warned = run_rows(self._forest, rows[done:], codes[done:], predicted[done:])
            done += more
        return predicted


def _answers(classes: list[Hashable]) -> np.ndarray:
    """The classes, and last, where UNLABELLED points, the zero of their type."""
    if len(set(map(type, classes))) == 1 and isinstance(classes[0], str | int | float):
        typed = np.array(classes)
        if typed.dtype != object:
            return np.append(typed, np.zeros(1, typed.dtype))
    return np.fromiter([*classes, None], object, len(classes) + 1)


def _is_label(label: Hashable) -> bool:
    """False for None, NaN and pandas' NA."""
    same = label == label
    return label is not None and isinstance(same, bool | np.bool_) and bool(same)


def _plain(label: Hashable) -> Hashable:
    return label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label
