"""Spreads the assets of a run over all cores. Each stays in one lane: a `Chain` with a thread or a process.

The first assets get threads, which start at once and suit long recordings, since the kernels release the
GIL. A fleet spends most of its time fitting baselines, which holds it, so further assets get processes.
"""

import multiprocessing
import signal
import threading
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from concurrent import futures
from contextlib import ExitStack

from driftwarden.models.cdmp.detector import CDMPDetector
from driftwarden.pipeline.models import models_for
from driftwarden.pipeline.settings import Settings
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Input, Record, Samples, Waveform
from driftwarden.schemas.stored import State
from driftwarden.stages.chain import Chain
from driftwarden.stages.settings import ModelFor

THREAD_ASSETS = 48
_PROCESS_ASSETS = 8  # in a row go to one process, so that a small fleet starts few
_ROUND_VALUES = 1 << 19  # are handed out together
_RECORD_VALUES = 1 << 10  # what a record counts for at least

_lane = threading.local()

Round = list[Reject | tuple[futures.Future[list[list[Record]]], int]]
"""For each record, where its results will be."""


class Lanes(ExitStack):
    def __init__(self, settings: Settings, cores: int) -> None:
        super().__init__()
        self._settings, self._cores = settings, cores
        self._models = models_for(settings)
        self._lanes: dict[int, futures.Executor] = {}
        self._lane_of: dict[str, futures.Executor] = {}

    def process(self, records: Iterable[Input | Reject]) -> Iterator[list[Record]]:
        """The rows and outputs of each record, in their order, and last those of the end."""
        running: deque[Round] = deque()
        for own in _rounds(records):
            running.append(self._hand_out(own))
            if len(running) > self._cores:
                yield from _collect(running.popleft())
        for last in running:
            yield from _collect(last)
        watched = [span for lane in self._lanes.values() for span in lane.submit(_watched).result()]
        endings = [lane.submit(_finish, watched) for lane in self._lanes.values()]
        ends = [record for ending in endings for record in ending.result()]
        yield sorted(ends, key=lambda record: getattr(record, "asset", None) or "")

    def detector(self, asset: str) -> CDMPDetector | None:
        state = self._lane_of[asset].submit(_detector, asset).result() if asset in self._lane_of else None
        return CDMPDetector.from_state(state) if state else None

    def _hand_out(self, records: list[Input | Reject]) -> Round:
        shares: dict[futures.Executor, list[Input]] = defaultdict(list)
        places: list[Reject | tuple[futures.Executor, int]] = []
        for record in records:
            if isinstance(record, Reject):
                places.append(record)
                continue
            if record.asset not in self._lane_of:
                self._lane_of[record.asset] = self._next_lane()
            lane = self._lane_of[record.asset]
            places.append((lane, len(shares[lane])))
            shares[lane].append(record)
        started = {lane: lane.submit(_process, share) for lane, share in shares.items()}
        return [place if isinstance(place, Reject) else (started[place[0]], place[1]) for place in places]

    def _next_lane(self) -> futures.Executor:
        count, cores = len(self._lane_of), self._cores
        is_thread = count < THREAD_ASSETS or cores == 1
        number = count % cores if is_thread else cores + count // _PROCESS_ASSETS % cores
        if number not in self._lanes:
            self._lanes[number] = lane = (
                futures.ThreadPoolExecutor(1, initializer=_start, initargs=(self._settings, self._models))
                if is_thread
                else futures.ProcessPoolExecutor(
                    1, multiprocessing.get_context("spawn"), _start_process, (self._settings,)
                )
            )
            self.callback(lane.shutdown, cancel_futures=True)
        return self._lanes[number]


def _rounds(records: Iterable[Input | Reject]) -> Iterator[list[Input | Reject]]:
    gathered, values = [], 0
    for record in records:
        gathered.append(record)
        values += _RECORD_VALUES
        if isinstance(record, Samples | Waveform):
            values += record.values.size if isinstance(record, Samples) else len(record.samples)
        if values >= _ROUND_VALUES:
            yield gathered
            gathered, values = [], 0
    yield gathered


def _collect(places: Round) -> Iterator[list[Record]]:
    for place in places:
        yield [place] if isinstance(place, Reject) else place[0].result()[place[1]]


def _start(settings: Settings, models: ModelFor) -> None:
    _lane.chain = Chain(settings.for_asset, models, with_rows=True)


def _start_process(settings: Settings) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends it
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _start(settings, models_for(settings))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        signal.raise_signal(signal.SIGTERM)


def _process(records: list[Input]) -> list[list[Record]]:
    return [_lane.chain.process([record]) for record in records]


def _watched() -> list[tuple[int, int]]:
    return _lane.chain.drift.watched()


def _finish(watched: list[tuple[int, int]]) -> list[Record]:
    return _lane.chain.finish(watched)


def _detector(asset: str) -> State | None:
    detector = _lane.chain.drift.detector(asset)
    return detector and detector.state()
