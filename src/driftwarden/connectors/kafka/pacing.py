"""Lets a recording out at a multiple of the speed at which it was made."""

import heapq
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from driftwarden.schemas.records import Input, Samples, Waveform
from driftwarden.schemas.times import HOUR, SECOND
from driftwarden.stages.assembly.updates import take

_GRAIN = 0.02  # seconds: what falls due within this time leaves together
READ_AHEAD = 16 << 20  # bytes
_MOST_READ_AHEAD = 512 << 20
_RECORD_BYTES = 1000
_LONG_GAP = 100  # usual steps


class _Track:
    """One asset's waiting records, each with the seconds since the start at which its rows are due."""

    def __init__(self, start: float, speed: float) -> None:
        self.waiting: deque[tuple[Input, np.ndarray]] = deque()
        self._speed = speed
        self._clock = start
        self._last_time: int | None = None

    def add(self, record: Input) -> None:
        if isinstance(record, Samples):
            times, usual = record.times, 0.0
        elif isinstance(record, Waveform):
            usual = len(record.samples) / record.rate * SECOND
            times = np.array([record.start + round(usual)])
        else:
            self.waiting.append((record, np.array([self._clock])))
            return
        steps = np.diff(times, prepend=times[0] if self._last_time is None else self._last_time).astype(float)
        if np.abs(steps).max() > HOUR:
            # A shutdown or a wild time would otherwise hold the asset up for good.
            forward = np.sort(steps[steps > 0])
            usual = usual or (forward[(len(forward) - 1) // 2] if len(forward) else 0.0)
            steps[np.abs(steps) > max(HOUR, _LONG_GAP * usual)] = usual
        due = self._clock + np.cumsum(steps) / (self._speed * SECOND)
        self._clock, self._last_time = float(due[-1]), int(times[-1])
        self.waiting.append((record, np.maximum.accumulate(due)))


def paced(
    records: Iterable[Input],
    speed: float,
    wait: Callable[[float], object] = time.sleep,
    clock: Callable[[], float] = time.monotonic,
) -> Iterator[Input]:
    """Each asset keeps its own order and time, and starts when it is first read.

    So recordings of different years play side by side. Blocks of any size are cut into the rows that are
    due. `wait` may return early.
    """
    unread = (record for record in records if not isinstance(record, Samples) or len(record.times))
    tracks: dict[str, _Track] = {}
    upcoming: list[tuple[float, str]] = []  # a heap of the tracks that have something waiting
    held, now, start, finished = 0, 0.0, None, False
    while True:
        is_new = False
        while not finished and (
            held < READ_AHEAD or (held < _MOST_READ_AHEAD and (is_new or len(upcoming) < len(tracks)))
        ):
            record = next(unread, None)
            if record is None:
                finished = True
                break
            if is_new := record.asset not in tracks:
                tracks[record.asset] = _Track(now, speed)
            track = tracks[record.asset]
            track.add(record)
            held += _size(record)
            if len(track.waiting) == 1:
                heapq.heappush(upcoming, (track.waiting[0][1][0], record.asset))
        if not upcoming:
            return
        start = clock() if start is None else start
        while (now := clock() - start) < upcoming[0][0]:
            wait(min(max(upcoming[0][0] - now, _GRAIN), 1.0))
        while upcoming and upcoming[0][0] <= now:
            asset = heapq.heappop(upcoming)[1]
            waiting = tracks[asset].waiting
            record, due = waiting.popleft()
            held -= _size(record)
            if isinstance(record, Samples) and (count := int(due.searchsorted(now, "right"))) < len(due):
                record, rest = take(record, slice(count)), take(record, slice(count, None))
                waiting.appendleft((rest, due[count:]))
                held += _size(rest)
            yield record
            if waiting:
                heapq.heappush(upcoming, (waiting[0][1][0], asset))


def _size(record: Input) -> int:
    if isinstance(record, Samples):
        return _RECORD_BYTES + record.values.nbytes + 2 * record.times.nbytes
    return _RECORD_BYTES + (record.samples.nbytes if isinstance(record, Waveform) else 0)
