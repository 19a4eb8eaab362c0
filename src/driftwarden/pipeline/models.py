"""The loading of model files, and the compilation of the models' kernels."""

from pathlib import Path

import numpy as np

from driftwarden.errors import UserError
from driftwarden.pipeline.settings import Settings
from driftwarden.schemas.records import NORMAL, Rows, Samples
from driftwarden.schemas.times import SECOND
from driftwarden.stages.chain import Chain
from driftwarden.stages.diagnosis.faults import Faults, FaultsState
from driftwarden.stages.diagnosis.model import FaultModel
from driftwarden.stages.diagnosis.settings import DiagnosisSettings
from driftwarden.stages.drift.model_drift import compile_forest
from driftwarden.stages.settings import AssetSettings, ModelFor, Severities


def models_for(settings: Settings) -> ModelFor:
    """Loads every model that the settings name at once, so that a bad one stops the start."""
    paths = {own.model for own in (settings, *(own for _, own in settings.assets))}
    models = {path: load_model(path) if path else None for path in paths}
    return lambda asset: models[settings.for_asset(asset).model]


def load_model(path: Path) -> FaultModel:
    try:
        return FaultModel(path.read_bytes())
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def compile_kernels() -> None:
    """Runs every model once, so that a worker does not compile inside its group."""
    values = np.random.default_rng(0).normal(size=(1000, 2))
    values[600:800] += 10
    chain = Chain(lambda _: AssetSettings(), lambda _: None)
    chain.process([Samples("trial", ("a", "b"), np.arange(len(values)) * SECOND, values)])
    chain.finish()
    compile_forest()
    rows = Rows("trial", ("a", "b"), np.arange(64), values[:64], labels=[NORMAL] * 32 + ["fault"] * 32)
    settings = DiagnosisSettings(learn=False)
    model = FaultModel.fit([rows], settings)
    Faults(rows.asset, settings, Severities(), model, FaultsState()).process(rows, drifting=False)
