"""The pipeline over recorded input, without a broker."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from driftwarden.errors import writing
from driftwarden.pipeline.inputs import OnReject, admitted, ignore
from driftwarden.pipeline.lanes import Lanes
from driftwarden.pipeline.results import Results
from driftwarden.pipeline.settings import Settings
from driftwarden.report.page import write_report
from driftwarden.report.recorder import Recorder
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Input
from driftwarden.schemas.truth import Truth


def run_pipeline(
    records: Iterable[Input | Reject],
    settings: Settings,
    out: Path,
    truth: Sequence[Truth] = (),
    cores: int | None = None,
    on_reject: OnReject = ignore,
) -> Results:
    """Writes the alerts, diagnoses, status and report to `out`. The result does not depend on `cores`."""
    recorder = Recorder()
    with Lanes(settings, cores or _usable_cores()) as lanes, writing(out), Results(out, on_reject) as results:
        for outputs in lanes.process(admitted(records, settings)):
            recorder.add(outputs)
            results.add(outputs)
        write_report(results.draft / "report.html", recorder, lanes.detector, truth)
    return results


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
