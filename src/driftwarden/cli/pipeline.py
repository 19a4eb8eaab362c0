"""Wiring that `run`, `demo` and `worker` share: models, compilation, and the stages without a broker."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from driftwarden.cli.lanes import Lanes
from driftwarden.cli.results import Results
from driftwarden.cli.settings import Settings
from driftwarden.errors import UserError
from driftwarden.report.page import write_report
from driftwarden.report.recorder import Recorder
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Input, Samples
from driftwarden.schemas.times import SECOND
from driftwarden.schemas.truth import Truth
from driftwarden.stages.chain import Chain
from driftwarden.stages.diagnosis.model import FaultModel
from driftwarden.stages.diagnosis.warm_up import warm_up
from driftwarden.stages.drift.model_drift import compile_forest
from driftwarden.stages.ingest import admit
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


def compile_kernels() -> None:
    """Runs every model once, so that a worker does not compile inside its group."""
    values = np.random.default_rng(0).normal(size=(1000, 2))
    values[600:800] += 10
    chain = Chain(lambda _: AssetSettings(), lambda _: None)
    chain.process([Samples("trial", ("a", "b"), np.arange(len(values)) * SECOND, values)])
    chain.finish()
    compile_forest()
    warm_up()


def run_pipeline(
    records: Iterable[Input | Reject],
    settings: Settings,
    out: Path,
    truth: Sequence[Truth] = (),
    cores: int | None = None,
) -> Results:
    """Writes the alerts, diagnoses, status and report to `out`. The result does not depend on `cores`."""
    recorder = Recorder()
    admitted = (own if isinstance(own, Reject) else admit(own, settings.ingest) or own for own in records)
    with Lanes(settings, models_for, cores or _usable_cores()) as lanes, Results(out) as results:
        for outputs in lanes.process(admitted):
            recorder.add(outputs)
            results.add(outputs)
        write_report(results.draft / "report.html", recorder, lanes.detector, truth)
    return results


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
