"""A fitted predictor with the names of its tags and classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftwarden.models.kernn.calibration import HeldOut
from driftwarden.models.kernn.temporal import TemporalModel
from driftwarden.models.kernn.training import Progress, Run, fit_temporal
from driftwarden.models.kernn.verdicts import shortfall
from driftwarden.schemas.records import NORMAL
from driftwarden.schemas.stored import require, stored


@stored()
@dataclass(frozen=True, eq=False)
class Classifier:
    tags: tuple[str, ...]
    classes: list[str]
    model: TemporalModel

    @classmethod
    def fit(
        cls, tags: tuple[str, ...], classes: list[str], runs: Sequence[Run], progress: Progress | None = None
    ) -> tuple["Classifier", HeldOut]:
        healthy = classes.index(NORMAL) if NORMAL in classes else None
        model, held_out = fit_temporal(runs, len(classes), healthy, progress=progress or (lambda share: None))
        return cls(tags, classes, model), held_out

    @cached_property
    def used(self) -> np.ndarray:
        """Whether each tag had values in training."""
        return np.isfinite(self.model.features.healthy.tags["centre"])

    @cached_property
    def alarm_score(self) -> float:
        """A row speaks for a fault only if it scores above this as "normal": healthy rows hardly ever do."""
        scores = (
            self.model.held_out_scores(self.classes.index(NORMAL)) if NORMAL in self.classes else np.empty(0)
        )
        usual = np.quantile(scores, 0.95, method="higher") if len(scores) else 0
        return float(np.clip(1.25 * usual, 1.5, 2.5))

    def lacking(self, confidence: float) -> dict[str, int]:
        """The uncalibrated classes, each with how many more rows it needs."""
        return shortfall(self.classes, self.model.held_out_rows, confidence)

    def check(self) -> None:
        sizes = self.model.features.tags, len(self.model.held_out_rows)
        require(sizes == (len(self.tags), len(self.classes)), "the names do not fit the model")
