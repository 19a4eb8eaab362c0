"""Model files, and the compilation of the models' kernels."""

from pathlib import Path

import numpy as np

from driftwarden.errors import UserError
from driftwarden.pipeline.settings import Settings
from driftwarden.schemas.records import Samples
from driftwarden.schemas.times import SECOND
from driftwarden.stages.chain import Chain
from driftwarden.stages.diagnosis.model import FaultModel
from driftwarden.stages.diagnosis.warm_up import warm_up
from driftwarden.stages.drift.model_drift import compile_forest
from driftwarden.stages.settings import AssetSettings, ModelFor


def models_for(settings: Settings) -> ModelFor:
    """Loads every model that the settings name at once, so that a bad one stops the start."""
    paths = {own.model for own in (settings, *(own for _, own in settings.assets))}
    models = {path: load_model(path) if path else None for path in paths}
    return lambda asset: models[settings.for_asset(asset).model]


def load_model(path: Path) -> FaultModel:
    try:
        return FaultModel.from_bytes(path.read_bytes())
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def save_model(model: FaultModel, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")  # a worker that starts now must not find half a model
    partial.write_bytes(model.to_bytes())
    partial.replace(path)


def compile_kernels() -> None:
    """Runs every model once, so that a worker does not compile inside its group."""
    values = np.random.default_rng(0).normal(size=(1000, 2))
    values[600:800] += 10
    chain = Chain(lambda _: AssetSettings(), lambda _: None)
    chain.process([Samples("trial", ("a", "b"), np.arange(len(values)) * SECOND, values)])
    chain.finish()
    compile_forest()
    warm_up()
