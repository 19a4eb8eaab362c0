"""The demo's machines, and its way through the pipeline."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from driftwarden.errors import UserError
from driftwarden.pipeline.run import run_pipeline
from driftwarden.pipeline.settings import Settings, read_settings
from driftwarden.pipeline.training import train
from driftwarden.schemas.outputs import Alert
from driftwarden.schemas.records import NORMAL
from driftwarden.schemas.times import MINUTE, SECOND, Duration
from driftwarden.schemas.truth import Truth
from driftwarden.simulators import stream, truth
from driftwarden.simulators.presets import training_runs
from driftwarden.simulators.scenario import Bearing, Compressor, Drift, Scenario, Tep
from driftwarden.simulators.writing import write_truth

PLANT = Tep("plant", length=2000)
FAN = Bearing("fan", length=1200, rate=12_800, rpm=1500, record=Duration(SECOND // 2))
AIR = Compressor("compressor", length="575d", period=Duration(30 * MINUTE))
MACHINES = (
    replace(PLANT, name="plant-1", drifts=(Drift(700, "recurrent", length=250, every=700, fault="idv4"),)),
    replace(PLANT, name="plant-2", drifts=(Drift(900, "incremental", ramp=500, fault="idv2"),)),
    replace(PLANT, name="plant-3"),
    replace(FAN, name="fan-1", drifts=(Drift(800, fault="outer_race", size=0.4),)),
    replace(AIR, drifts=(Drift("558d", length="5d", fault="hot_bearing"),)),
)
TRAINED_FAULTS = (NORMAL, "idv1", "idv2", "idv4", "idv11")
_PATIENCE = 300


def show(out: Path, seed: int, kafka: bool) -> None:
    out.mkdir(parents=True, exist_ok=True)
    config = out / "driftwarden.toml"
    config.write_text(
        "[drift]\nbaseline = 500\n"
        + "".join(f'\n[[assets]]\nmatch = "{name}-*"\nmodel = "{name}.model"\n' for name in ("plant", "fan"))
        + '\n[[assets]]\nmatch = "compressor"\n'
        + f'drift = {{ baseline = "365d", conditions = {json.dumps(Compressor.conditions)} }}\n'
    )
    print("Training fault models on simulated runs. The first start also compiles the kernels.", flush=True)
    plant_runs = tuple(run for run in training_runs(PLANT) if run.name in TRAINED_FAULTS)
    for name, runs in (("plant", plant_runs), ("fan", training_runs(FAN))):
        train(stream(Scenario(runs, seed + 1, labelled=True)), Settings(), out / f"{name}.model")

    print(f"Watching {', '.join(machine.name for machine in MACHINES)}.", flush=True)
    scenario = Scenario(MACHINES, seed)
    injected = truth(scenario)
    write_truth(out / "truth.jsonl", injected)
    alerts = run_pipeline(stream(scenario), read_settings(config), out, injected).alerts
    if kafka:
        print("Starting Apache Kafka and a Faust worker, and publishing the same streams.", flush=True)
        offline, alerts = alerts, _through_kafka(scenario, config, alerts)
        print(f"The worker's alerts {'equal' if alerts == offline else 'DIFFER FROM'} those of the file run.")
    for machine in MACHINES:
        print("", *_story(machine.name, injected, alerts), sep="\n")
    print(f"\nReport: {out / 'report.html'}")


def _story(asset: str, injected: Sequence[Truth], alerts: Sequence[Alert]) -> Iterator[str]:
    """What was injected and what was said, in order of time."""
    lines = []
    for event in injected:
        if event.asset == asset:
            lines.append((event.start, f"INJECTED {event.drift_type} {event.label}: {event.description}"))
    for alert in alerts:
        if alert.asset == asset:
            lines.append((alert.time, f"  {alert.kind} {alert.state}: {alert.message}"))
    yield asset if lines else f"{asset}: nothing injected, no alert"
    for when, text in sorted(lines, key=lambda line: line[0]):
        yield f"  {when:%b %d %H:%M:%S}  {text}"


def _through_kafka(scenario: Scenario, config: Path, expected: list[Alert]) -> list[Alert]:
    """The worker's alerts, up to the last of the file run's."""
    from driftwarden.connectors.kafka.broker import local_broker
    from driftwarden.connectors.kafka.publisher import publish_paced
    from driftwarden.connectors.kafka.reader import Start
    from driftwarden.connectors.kafka.settings import KafkaSettings
    from driftwarden.connectors.kafka.subscriber import Subscriber
    from driftwarden.connectors.kafka.topics import ensure_topics

    log = config.with_name("worker.log")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kafka = KafkaSettings(stack.enter_context(local_broker(0, folder)), partitions=2)
        ensure_topics(kafka)
        options = "--config", str(config), "--brokers", kafka.brokers
        command = [sys.executable, "-m", "driftwarden", "worker", *options]
        output = stack.enter_context(log.open("w"))
        worker = stack.enter_context(subprocess.Popen(command, stdout=output, stderr=output))
        stack.callback(worker.terminate)
        publish_paced(stream(scenario), kafka, None)
        subscriber = stack.enter_context(Subscriber(kafka, {Alert: Start()}))
        alerts: list[Alert] = []
        deadline = time.monotonic() + _PATIENCE
        while not {alert.id for alert in expected} <= {alert.id for alert in alerts}:
            if worker.poll() is not None or time.monotonic() > deadline:
                raise UserError(f"the worker did not give the alerts of the file run: see {log}")
            alerts += [got.record for got in subscriber.poll(1) if isinstance(got.record, Alert)]
    return sorted(alerts, key=lambda alert: (alert.time, alert.asset))
