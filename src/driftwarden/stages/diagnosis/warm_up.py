"""Compiles the kernels of fault diagnosis, so that the first rows do not wait for them."""

import numpy as np

from driftwarden.schemas.records import NORMAL, Rows
from driftwarden.stages.diagnosis.faults import Faults, FaultsState
from driftwarden.stages.diagnosis.model import FaultModel
from driftwarden.stages.diagnosis.settings import DiagnosisSettings
from driftwarden.stages.settings import Severities


def warm_up() -> None:
    values = np.random.default_rng(0).normal(size=(64, 2))
    rows = Rows("warm-up", ("a", "b"), np.arange(64), values, labels=[NORMAL] * 32 + ["fault"] * 32)
    settings = DiagnosisSettings(learn=False)
    model = FaultModel.fit([rows], settings)
    Faults(rows.asset, settings, Severities(), model, FaultsState()).process(rows, drifting=False)
