"""Wiring that `run`, `demo` and `worker` share: models, compilation, and the stages without a broker."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from driftwarden.cli.results import Results
from driftwarden.cli.settings import Settings
from driftwarden.errors import UserError
from driftwarden.report.page import write_report
from driftwarden.report.recorder import Recorder
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Input, Record, Samples
from driftwarden.schemas.times import SECOND
from driftwarden.schemas.truth import Truth
from driftwarden.stages.chain import Chain
from driftwarden.stages.faults.model import FaultModel
from driftwarden.stages.faults.warm_up import warm_up
from driftwarden.stages.ingest import admit
from driftwarden.stages.model_drift import compile_forest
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


def compile_kernels(settings: Settings) -> None:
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
    threads: int | None = None,
) -> Results:
    """Writes the alerts, diagnoses, status and report to `out`. The result does not depend on `threads`."""
    models, recorder = models_for(settings), Recorder()
    chains = [Chain(settings.for_asset, models, recorder.add) for _ in range(threads or os.cpu_count() or 1)]
    chain_of: dict[str, int] = {}
    with Results(out) as results:
        for outputs in _in_threads(chains, chain_of, _admitted(records, settings, recorder)):
            results.add(outputs)
        write_report(
            results.draft / "report.html",
            recorder,
            lambda asset: chains[chain_of.get(asset, 0)].drift.detector(asset),
            truth,
        )
    return results


def _admitted(
    records: Iterable[Input | Reject], settings: Settings, recorder: Recorder
) -> Iterator[Input | Reject]:
    for record in records:
        refusal = record if isinstance(record, Reject) else admit(record, settings.ingest)
        if refusal:
            recorder.add([refusal])
        yield refusal or record


def _in_threads(
    chains: list[Chain], chain_of: dict[str, int], records: Iterable[Input | Reject]
) -> Iterator[list[Record]]:
    """Each asset stays with one chain and its thread. Outputs come in the order of the records."""
    with ExitStack() as stack:
        threads = [stack.enter_context(ThreadPoolExecutor(1)) for _ in chains]
        running: deque[Future[list[Record]]] = deque()
        for record in records:
            if isinstance(record, Reject):
                yield [record]
            else:
                index = chain_of.setdefault(record.asset, len(chain_of) % len(chains))
                running.append(threads[index].submit(chains[index].process, [record]))
                if len(running) > 2 * len(chains):
                    yield running.popleft().result()
        endings = [thread.submit(chain.finish) for thread, chain in zip(threads, chains, strict=True)]
        yield from (future.result() for future in running)
        last = [record for ending in endings for record in ending.result()]
        yield sorted(last, key=lambda record: getattr(record, "asset", None) or "")
