"""The Faust application: three agents, and a table for each of the two that have state.

An event is a delivery: all that one fetch brought for the agent, partition by partition. A turn sends the
results of one partition's messages when it ends. No agent yields, since Faust would send the value to any
topic that a message's header names.
"""

from collections.abc import AsyncIterable, Iterable, Sequence
from typing import TypeVar

from driftwarden.agents.checkpoints import StagePartition
from driftwarden.agents.cluster import Fetched
from driftwarden.agents.driver import App, Reader
from driftwarden.agents.partitions import InputPartition
from driftwarden.connectors.kafka.settings import KafkaSettings
from driftwarden.connectors.kafka.topics import Topics
from driftwarden.pipeline.worker_settings import WorkerSettings
from driftwarden.schemas.outputs import Alert, Diagnosis, Reject, Status
from driftwarden.stages.diagnosis.stage import DiagnosisStage
from driftwarden.stages.drift.stage import DriftStage
from driftwarden.stages.ingest import RegistryUnavailable

P = TypeVar("P")
Stream = AsyncIterable[Iterable[tuple[P, Fetched]]]
_PUBLISHED = (Alert, Diagnosis, Status, Reject)


def build_app(kafka: KafkaSettings, settings: WorkerSettings, inputs: Sequence[str], reader: Reader) -> App:
    app, topics = App(kafka, settings, reader), Topics(kafka.namespace)
    app.agent(app.source(*inputs), name="ingest")(ingest)
    app.agent(app.source(topics.drift_log), name="cdmp")(cdmp)
    app.agent(app.source(topics.diagnosis_log), name="cp-kernn")(cp_kernn)
    app.state_table(topics.drift_state)
    app.state_table(topics.diagnosis_state)
    return app


async def ingest(stream: Stream[InputPartition]) -> None:
    """Decodes samples, labels and commands, and sends them to their asset's partition of the drift log."""
    async for delivery in stream:
        for partition, fetched in delivery:
            site = partition.site
            try:
                batches, rejects = partition.stage.process(*fetched.address, fetched.messages, site.route)
            except RegistryUnavailable as error:
                partition.wait_for_registry(error)
                continue
            async with partition.turn(fetched, onward=site.topics.drift_log) as turn:
                turn.forward_batches(batches, fetched.messages)
                for reject in rejects:
                    turn.publish(reject)


async def cdmp(stream: Stream[StagePartition[DriftStage]]) -> None:
    """Assembles and judges each asset's rows, and sends them with its drift to the diagnosis log."""
    async for delivery in stream:
        for partition, fetched in delivery:
            await partition.site.background.take_turn(partition.address, _judge(partition, fetched))


async def _judge(partition: StagePartition[DriftStage], fetched: Fetched) -> None:
    site = partition.site
    async with partition.turn(fetched, onward=site.topics.diagnosis_log) as turn:
        for arrival, results in await partition.process(fetched):
            rejects, onward = _split(results, Reject)
            for reject in rejects:
                turn.publish(reject)
            turn.forward_results(onward, arrival)
            site.metrics.count_input(arrival.records)


async def cp_kernn(stream: Stream[StagePartition[DiagnosisStage]]) -> None:
    """Names faults, and publishes every alert, diagnosis and status.

    Silences go round through its own log, so that those of many assets meet and become one outage.
    """
    async for delivery in stream:
        for partition, fetched in delivery:
            site, stage = partition.site, partition.stage
            async with partition.turn(fetched, onward=site.topics.diagnosis_log) as turn:
                for arrival in partition.arrivals(fetched):
                    outputs, silences = _split(stage.process(arrival.records), *_PUBLISHED)
                    for output in outputs:
                        turn.publish(output, replay=bool(output.asset and stage.is_replay(output.asset)))
                    turn.forward_results(silences, arrival)
                    site.metrics.count_latency(arrival.since)


def _split(results: list, *kinds: type) -> tuple[list, list]:
    """Those of these kinds, and the rest."""
    chosen = [one for one in results if isinstance(one, kinds)]
    return chosen, [one for one in results if not isinstance(one, kinds)]
