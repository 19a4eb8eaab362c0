"""A worker process: its start, its recurring duties, and its stop."""

import asyncio
import logging
import signal
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from driftwarden.agents.app import build_app
from driftwarden.agents.assignment import AssetStates, Assignment
from driftwarden.agents.background import Background
from driftwarden.agents.checkpoints import StagePartition
from driftwarden.agents.cluster import Address, Fetched
from driftwarden.agents.driver import explained
from driftwarden.agents.health import Health
from driftwarden.agents.live_cluster import LiveCluster
from driftwarden.agents.metrics import Metrics
from driftwarden.agents.partitions import InputPartition, Partition, loss, out_of_range
from driftwarden.agents.ticks import Clock
from driftwarden.agents.turns import Site
from driftwarden.connectors.kafka.registry import output_encoder
from driftwarden.connectors.kafka.settings import KafkaSettings
from driftwarden.connectors.kafka.topics import Topics
from driftwarden.errors import UserError
from driftwarden.pipeline.worker_settings import WorkerSettings
from driftwarden.schemas.times import SECOND
from driftwarden.stages.diagnosis.stage import DiagnosisStage
from driftwarden.stages.drift.stage import DriftStage
from driftwarden.stages.ingest import Ingest
from driftwarden.stages.settings import ModelFor, SettingsFor

log = logging.getLogger(__name__)
_STOP_SECONDS = 90
_UNSAVED = "stopped without a last checkpoint: the next worker repeats some work"


class Worker:
    """Make it inside the event loop. It runs once, and leaves threads behind: end the process after it."""

    def __init__(
        self,
        kafka: KafkaSettings,
        settings: WorkerSettings,
        ingest: Ingest,
        settings_for: SettingsFor,
        models: ModelFor,
        metrics: Metrics,
        health: Health,
        accept_loss: bool = False,
    ) -> None:
        self._settings, self._ingest, self._stage_arguments = settings, ingest, (settings_for, models)
        self._topics, self._health = Topics(kafka.namespace), health
        self._outcome: asyncio.Future[BaseException] = asyncio.Future()
        self._tasks: set[asyncio.Task[None]] = set()
        self._loader: asyncio.Task[None] | None = None
        self._stopping = asyncio.Event()

        self.app = build_app(kafka, settings, ingest.topics, self)
        self.app.on_partitions_assigned.connect(self._assigned)
        self.app.on_partitions_revoked.connect(self._revoked)
        self._cluster = LiveCluster(kafka, self.app)
        self._described = self._cluster.describe_all([*ingest.topics, *self._topics.internal])
        ids = {topic: id for topic, (id, _) in self._described.items()}
        count = self._described[self._topics.drift_log][1]
        self._background = Background(self.fail)
        self._site = Site(
            self._cluster,
            self._topics,
            ids,
            count,
            metrics,
            output_encoder(kafka),
            accept_loss,
            self._background,
        )
        self._assignment: Assignment = Assignment(self._cluster, self._partition, health, self._background)
        for name, table in self.app.tables.items():
            table.show(AssetStates(self._assignment, name))
        self._clock = Clock(self._site, self._cluster, self._assignment, health)
        self._copied = 0.0

    async def run(self) -> None:
        """Returns after SIGTERM or SIGINT, with everything saved. Raises what stopped it otherwise."""
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._ask_to_stop)
        self._spawn(self.app.start())
        self._spawn(self._every(self._settings.tick_every / SECOND, self._tick))
        self._spawn(self._every(min(1, self._settings.checkpoint_every / SECOND / 4), self._checkpoint))
        self._spawn(self._every(1, self._watch_group))
        self._spawn(self._every(5, self._watch_topics))
        ends: list[asyncio.Future[Any]] = [self._spawn(self._stop_when_asked()), self._outcome]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        self._assignment.active = False
        for task in self._tasks:
            task.cancel()
        with suppress(Exception):
            await asyncio.wait_for(self._cluster.leave_group(), 5)
        if self._outcome.done():
            raise explained(self._outcome.result())

    def fail(self, error: BaseException) -> None:
        if not self._outcome.done():
            self._assignment.active = False
            self._outcome.set_result(error)

    def wanted(self) -> dict[Address, int]:
        self._health.progress("processing", self._background.last_progress())
        return self._assignment.wanted()

    def taker(self, fetched: Fetched) -> Partition | None:
        return self._assignment.taker(fetched)

    async def flush(self) -> None:
        for partition in list(self._assignment.partitions.values()):
            await partition.flush()

    async def out_of_range(self, address: Address, offset: int) -> None:
        bookmark = (await self._cluster.bookmarks([address]))[address]
        if bookmark and bookmark.offset > offset:  # a successor has purged the log, and a rebalance is due
            self._assignment.active = False
            return
        await self._cluster.survey([address])
        first, end = await self._cluster.bounds(address)
        await self._watch_topics()
        if not first <= offset <= end:
            self.fail(loss(address, out_of_range(offset, first, end), "go on with what is there"))

    def _partition(self, address: Address) -> Partition:
        topics, site = self._topics, self._site
        if address.topic == topics.drift_log:
            return StagePartition(site, address, topics.drift_state, DriftStage(*self._stage_arguments))
        if address.topic == topics.diagnosis_log:
            stage = DiagnosisStage(*self._stage_arguments, live=True)
            return StagePartition(site, address, topics.diagnosis_state, stage)
        return InputPartition(site, address, self._ingest)

    async def _assigned(self, _app: object, /, *arguments: Any, **_: Any) -> None:
        if not (self._stopping.is_set() or self._outcome.done()):
            self._cluster.generation = self.app.consumer_generation_id
            addresses = {Address(*one) for one in arguments[0]}
            tables = {address for address in addresses if address.topic in self._topics.states}
            self._loader = self._spawn(self._assignment.load(addresses - tables, tables))

    async def _revoked(self, *_: object, **__: object) -> None:
        self.app.consumer.stop_flow()
        if self._loader:
            self._loader.cancel()
        if not self._outcome.done():
            await self._assignment.release()

    def _ask_to_stop(self) -> None:
        if self._stopping.is_set():
            self.fail(UserError(_UNSAVED))
        self._stopping.set()

    async def _stop_when_asked(self) -> None:
        await self._stopping.wait()
        log.info("stopping")
        try:
            await asyncio.wait_for(self._revoked(), _STOP_SECONDS)
        except TimeoutError:
            raise UserError(_UNSAVED) from None

    async def _tick(self) -> None:
        await self._clock.tick(self._settings.tick_every / SECOND / 2)
        metrics, assignment = self._site.metrics, self._assignment
        copy = (
            assignment.active and time.monotonic() - self._copied > self._settings.checkpoint_every / SECOND
        )
        self._copied = time.monotonic() if copy else self._copied
        await assignment.commit_inputs(copy)
        drift = assignment.stages(self._topics.drift_state)
        diagnosis = assignment.stages(self._topics.diagnosis_state)
        metrics.partitions.set(len(drift))
        metrics.assets.set(sum(len(one.assets()) for one in drift))
        metrics.open_episodes.set(sum(one.stage.open_episodes() for one in diagnosis))

    async def _checkpoint(self) -> None:
        await self._assignment.checkpoint_older_than(self._settings.checkpoint_every / SECOND)

    async def _watch_group(self) -> None:
        ages = [one.unsaved_seconds() for one in self._assignment.partitions.values()]
        self._site.metrics.checkpoint_age.set(max(ages, default=0))
        await self._cluster.check_group()

    async def _watch_topics(self) -> None:
        """A topic that is made anew starts its offsets again, and its messages would pass for repeats."""
        for topic, now in (await asyncio.to_thread(self._cluster.describe, self._described)).items():
            before = self._described[topic]
            if now is None or now[0] != before[0] or (now != before and topic in self._topics.internal):
                self.fail(
                    UserError(f"topic {topic} was deleted, recreated or resized: start the worker again")
                )

    async def _every(self, seconds: float, duty: Callable[[], Coroutine[Any, Any, None]]) -> None:
        while True:
            started = time.monotonic()
            await duty()
            await asyncio.sleep(max(0.01, started + seconds - time.monotonic()))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        async def guarded() -> None:
            try:
                await work
            except Exception as error:
                self.fail(error)

        task = asyncio.create_task(guarded())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
