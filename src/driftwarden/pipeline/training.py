"""Fits a fault model from labelled recordings."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from driftwarden.connectors.files.recording import Progress
from driftwarden.errors import UserError, writing
from driftwarden.pipeline.inputs import OnReject, ignore, usable
from driftwarden.pipeline.settings import Settings
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Input
from driftwarden.stages.diagnosis.model import FaultModel
from driftwarden.stages.labels.recorded import labelled_runs


def train(
    records: Iterable[Input | Reject],
    settings: Settings,
    out: Path,
    on_reject: OnReject = ignore,
    progress: Progress = ignore,
) -> FaultModel:
    """Writes the model to `out`. `on_reject` also gets the labels that disagree or match nothing."""
    runs, problems = labelled_runs(usable(records, settings, on_reject), settings.for_asset)
    for problem in problems:
        on_reject(problem)
    if not runs:
        raise UserError("no row has a label: give the files a `label` column, or use --labels FILE")
    own = settings.for_asset(runs[0].asset)
    model = FaultModel.fit(runs, own.diagnosis, progress, own.drift.conditions)
    out.parent.mkdir(parents=True, exist_ok=True)
    with writing(out), TemporaryDirectory(prefix=".partial-", dir=out.parent) as folder:
        partial = Path(folder, out.name)  # a worker that starts now must not find half a model
        partial.write_bytes(model.blob)
        partial.replace(out)
    return model
