"""The fault model that `train` writes, and that any number of assets share."""

import hashlib
from typing import Annotated

import numpy as np
from msgspec import Struct

from driftwarden.errors import UserError
from driftwarden.models.arrays import bind, columns_of
from driftwarden.models.kernn.examples import MAX_CLASSES, Examples
from driftwarden.models.kernn.training import Progress, Run
from driftwarden.schemas.migrations import diagnosis as migrations
from driftwarden.schemas.records import NORMAL, Rows
from driftwarden.schemas.state import pack, unpack
from driftwarden.schemas.stored import Array, require, stored
from driftwarden.stages.diagnosis.classifier import Classifier
from driftwarden.stages.diagnosis.settings import DiagnosisSettings
from driftwarden.stages.diagnosis.summary import summarise
from driftwarden.stages.wording import some_of

_KIND = "fault model"
_KEPT_ROWS_PER_CLASS, _KEPT_VALUES = 2048, 2_000_000
_HEALTHY_ROWS = 8192


@stored(migrations.healthy_run_from_1)
class HealthyRun(Struct):
    asset: str
    times: Annotated[np.ndarray, Array(np.int64, None)]
    values: Annotated[np.ndarray, Array(np.float64, "times", None)]


@stored(migrations.model_from_1)
class FaultModelFile(Struct):
    classifier: Classifier
    examples: Examples  # training rows, for an asset that rebuilds the model with labels of its own
    healthy: HealthyRun | None  # the longest "normal" stretch
    report: str  # held-out coverage and set sizes per class, and what is lacking
    conditions: tuple[str, ...]  # for the assets whose settings name none

    def check(self) -> None:
        tags, classes = len(self.classifier.tags), len(self.classifier.classes)
        require(self.examples.fit_into(tags, classes), "the kept rows do not fit the classifier")
        require(not self.healthy or self.healthy.values.shape[1] == tags, "the healthy rows lack some tags")


class FaultModel:
    """Read-only. It keeps its file's bytes, by which checkpoints know it, whichever release wrote them."""

    def __init__(self, blob: bytes) -> None:
        file: FaultModelFile = unpack(_KIND, blob, FaultModelFile)
        self.blob, self.fingerprint = blob, hashlib.blake2b(blob, digest_size=10).hexdigest()
        self.classifier, self.examples, self.summary = file.classifier, file.examples, file.report
        self.tags, self.classes, run = file.classifier.tags, file.classifier.classes, file.healthy
        self.conditions = file.conditions
        self.healthy = Rows(run.asset, self.tags, run.times, run.values) if run else None

    @classmethod
    def fit(
        cls,
        runs: list[Rows],
        settings: DiagnosisSettings,
        progress: Progress | None = None,
        conditions: tuple[str, ...] = (),
    ) -> "FaultModel":
        """Each `Rows` is one run. Tags bind by name. Rows labelled "" only serve as the past of others."""
        runs = [rows for rows in runs if rows.labels and any(rows.labels)]
        tags = tuple(dict.fromkeys(tag for rows in runs for tag in rows.tags))
        if unknown := [name for name in conditions if name not in tags]:
            raise UserError(f"the condition {unknown[0]} is not one of the tags ({some_of(tags)})")
        values = [bind(rows.values, rows.tags, tags) for rows in runs]
        used = np.any([np.isfinite(table).any(axis=0) for table in values], axis=0)
        labels = [
            np.where(usable(table, used), np.array(rows.labels, object), "")
            for rows, table in zip(runs, values, strict=True)
        ]
        classes = sorted({name for names in labels for name in set(names)} - {""})
        _check(classes, {name for rows in runs for name in rows.labels or ()} - {"", *classes})
        stretches = [
            Run(table, columns_of(names.tolist(), classes))
            for table, names in zip(values, labels, strict=True)
        ]
        classifier, held_out = Classifier.fit(tags, classes, stretches, progress)
        examples, budget = Examples(), min(_KEPT_ROWS_PER_CLASS * len(classes), _KEPT_VALUES // len(tags))
        for stretch in stretches:
            examples.add_run(stretch, budget)
        healthy = _longest_healthy(runs, stretches, classes.index(NORMAL)) if NORMAL in classes else None
        report = summarise(classifier, held_out, stretches, settings)
        return cls(pack(_KIND, FaultModelFile(classifier, examples, healthy, report, conditions)))


def usable(values: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Whether each row has at least half of the `used` tags."""
    return 2 * (np.isfinite(values) & used).sum(axis=1) >= max(used.sum(), 1)


def _check(classes: list[str], unusable: set[str]) -> None:
    if unusable:
        raise UserError(
            f"every row of the class {min(unusable)!r} lacks most of the tags: "
            "train on recordings of one type of machine, with the same tag names"
        )
    if len(classes) < 2:
        found = f"only the class {classes[0]!r}" if classes else "no labels"
        raise UserError(
            f"the rows have {found}: training needs two classes or more, such as {NORMAL!r} and a fault"
        )
    if len(classes) > MAX_CLASSES:
        raise UserError(
            f"the rows have {len(classes)} classes, and a model holds {MAX_CLASSES}: check the label column"
        )


def _longest_healthy(runs: list[Rows], stretches: list[Run], normal: int) -> HealthyRun:
    """Of equally long stretches the first, as a later one may start while a fault dies away."""
    spans = []
    for index, stretch in enumerate(stretches):
        edges = np.flatnonzero(np.diff(stretch.labels == normal, prepend=False, append=False))
        spans += [
            (index, start, min(end, start + _HEALTHY_ROWS)) for start, end in edges.reshape(-1, 2).tolist()
        ]
    index, start, end = max(spans, key=lambda span: span[2] - span[1])
    times, values = runs[index].times[start:end], stretches[index].values[start:end]
    return HealthyRun(runs[index].asset, times.astype(np.int64), values.astype(np.float64))
