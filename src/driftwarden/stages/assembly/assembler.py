"""The one row assembler, for files and topics: an asset's updates in, rows in time order out."""

from itertools import pairwise

import numpy as np

from driftwarden.errors import StateError
from driftwarden.schemas.records import BAD, Rows, Samples
from driftwarden.schemas.state import State, checked
from driftwarden.schemas.times import MINUTE, NEVER
from driftwarden.stages.assembly import ordering, silences, ties, updates
from driftwarden.stages.assembly.warmup import WarmUp, pace, wild_gap
from driftwarden.stages.settings import RowSettings, changed_setting

MOST_TAGS = 5000
_LATE_ROWS = 5
_MOST_LATE_ROWS = 1000
_BLOCK_VALUES = 1 << 19
_NO_COLUMNS = np.zeros(0, np.int32)
_NO_LABELS = np.zeros(0, np.int64)

Stretch = tuple[Rows, int]
"""Rows in which NaN is a value not sent, and the length of the silence limit passed before them, or 0."""


class Assembler:
    def __init__(self, asset: str, settings: RowSettings) -> None:
        self.asset, self._settings = asset, settings
        self.tags: tuple[str, ...] = ()  # in order of their first value
        self._warm_up: WarmUp | None = WarmUp()
        self._buffer = ordering.allocate(0, 0)
        self._labels: list[str] = []  # of the waiting rows
        self._past_limit = 0
        self._per_stamp, self._seen = 1, np.zeros(0, ties.SEEN)
        self._bound: tuple[tuple[str, ...], np.ndarray, np.ndarray] | None = None

    @property
    def period(self) -> int:
        return int(self._buffer.clock["period"][0])

    @property
    def silence(self) -> int:
        """How long a gap after the latest row would be a silence."""
        if self._warm_up is not None:
            return self._settings.silence or 60 * MINUTE
        return int(silences.present_limit(self._buffer.clock[0]))

    @property
    def patience(self) -> int:
        """How long waiting rows are held, by the wall clock, once nothing more arrives."""
        return min(self._settings.lateness or self.period, int(self._buffer.clock["silence"][0]))

    @property
    def is_stuck(self) -> bool:
        """Whether the latest updates were all from before the clock."""
        return bool(self._buffer.clock["late_run"][0] > _LATE_ROWS * len(self.tags))

    @property
    def dropped(self) -> dict[str, int]:
        late, repeated, wild = self._buffer.clock[0].item()[-3:]
        counts = {"late": late, "repeated": repeated, "wild time": wild, "too many tags": self._past_limit}
        return {reason: count for reason, count in counts.items() if count}

    def push(self, samples: Samples) -> list[Stretch]:
        if self._warm_up is None:
            return self._assemble(samples)
        rest = self._warm_up.add(samples)
        return [] if rest is None else self._start() + self._assemble(rest)

    def flush(self, final: bool = False) -> list[Stretch]:
        """Lets the waiting rows go. A lone row after a silence waits on for another to confirm its time."""
        if self._warm_up is not None and not (final and self._warm_up.parts):
            return []
        stretches = [] if self._warm_up is None else self._start()
        clock, slots = self._buffer.clock, self._buffer.slots
        waiting = int(clock["waiting"][0])
        if not waiting:
            return stretches
        before, newest = [int(clock["last"][0]), *slots["time"][:waiting].tolist()][-2:]
        limit = wild_gap(self.period) if final else clock["silence"][0]
        doubtful = before != NEVER and bool(newest - before > limit)
        if doubtful and final:
            clock["wild"] += slots["filled"][waiting - 1]
        nothing = Samples(self.asset, (), np.zeros(0, np.int64), np.zeros((0, 0)))
        return stretches + self._gather(nothing, _NO_COLUMNS, waiting - doubtful)

    def _start(self) -> list[Stretch]:
        assert self._warm_up is not None
        settings = self._settings
        first = updates.in_time_order(self._warm_up.parts)
        self._warm_up = None
        period, usual_gap = pace(first)
        if not settings.period:
            self._per_stamp = ties.samples_per_stamp(first)
        clock = self._buffer.clock
        clock["period"] = settings.period or max(period // self._per_stamp, 1)
        clock["on_grid"] = settings.period is not None
        clock["silence"] = max(silences.SILENT_PERIODS * (settings.period or period), 4 * usual_gap, MINUTE)
        self._configure()
        times = np.unique(first.times)
        if len(times) > 2 and times[1] - times[0] > wild_gap(period):
            clock["wild"] = np.count_nonzero(first.times == times[0])
            first = updates.take(first, first.times > times[0])
        self._add_tags([first.tags[tag] for tag in np.unique(updates.sent(first)[1])])
        return self._assemble(first)

    def _configure(self) -> None:
        """Applies the settings that may change between two starts of a worker."""
        settings, (clock, slots, cells, latest) = self._settings, self._buffer
        late_rows = -(-settings.lateness // self.period) if settings.lateness else _LATE_ROWS
        clock["lateness"] = lateness = min(late_rows + 1, _MOST_LATE_ROWS)
        clock["silence"] = settings.silence or clock["silence"]
        clock["silence_fixed"] = settings.silence is not None
        roomy = ordering.allocate(max(lateness, len(slots) - 1), len(latest))
        roomy.slots[: len(slots)], roomy.cells[: len(slots)] = slots, cells
        self._buffer = ordering.Buffer(clock, roomy.slots, roomy.cells, latest)

    def _assemble(self, samples: Samples) -> list[Stretch]:
        """A tag counts from its first value on, wherever the blocks were cut."""
        stretches: list[Stretch] = []
        while len(samples.times):
            tag_of, unknown = self._bind(samples.tags)
            end, fresh = len(samples.times), []
            if len(unknown):
                rows, tags, _ = updates.sent(samples)
                new = np.isin(tags, unknown)
                if len(self.tags) == MOST_TAGS:
                    self._past_limit += int(new.sum())
                elif new.any():
                    end = int(rows[new][0])
                    fresh = [samples.tags[tag] for tag in tags[new & (rows == end)]]
            if not fresh:
                return stretches + self._gather_all(samples, tag_of)
            stretches += self._gather_all(updates.take(samples, slice(end)), tag_of)
            self._add_tags(fresh)
            samples = updates.take(samples, slice(end, None))
        return stretches

    def _bind(self, tags: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Each tag's column here or -1, and the indices of those that are wanted but have no column yet."""
        if self._bound is None or self._bound[0] != tags:
            column_of, wants = {tag: column for column, tag in enumerate(self.tags)}, self._settings.wants
            unknown = [index for index, tag in enumerate(tags) if tag not in column_of and wants(tag)]
            self._bound = (
                tags,
                np.array([column_of.get(tag, -1) for tag in tags], np.int32),
                np.array(unknown),
            )
        return self._bound[1:]

    def _add_tags(self, tags: list[str]) -> None:
        added = sorted(set(filter(self._settings.wants, tags)))[: MOST_TAGS - len(self.tags)]
        clock, slots, cells, latest = self._buffer
        self._buffer = ordering.Buffer(
            clock,
            slots,
            np.hstack([cells, ordering.empty_cells(len(cells), len(added))]),
            np.hstack([latest, ordering.empty_cells(len(added))]),
        )
        self._seen = np.hstack([self._seen, np.zeros(len(added), ties.SEEN)])
        self.tags += tuple(added)
        self._bound = None

    def _gather_all(self, samples: Samples, tag_of: np.ndarray) -> list[Stretch]:
        if not len(samples.times):
            return []
        most = min(len(samples.times), _BLOCK_VALUES // max(len(self.tags), 1))
        return self._gather(samples, tag_of, most + len(self._buffer.slots))

    def _gather(self, samples: Samples, tag_of: np.ndarray, room: int) -> list[Stretch]:
        times, values = np.ascontiguousarray(samples.times), np.ascontiguousarray(samples.values)
        columns = _NO_COLUMNS if samples.columns is None else np.ascontiguousarray(samples.columns)
        if self._settings.no_data:
            values = np.where(np.isin(values, self._settings.no_data), BAD, values)
        if self._per_stamp > 1:
            times = ties.spread(self._seen, self._per_stamp, self.period, times, values, columns, tag_of)
        names, labels = self._labels, _NO_LABELS
        if samples.labels is not None:
            given = np.fromiter(map(bool, samples.labels), bool, len(times))
            names, labels = names + samples.labels, np.where(given, len(names) + np.arange(len(times)), -1)
        stretches = []
        while True:
            rows, out = np.empty(room, ordering.ROW), np.empty((room, len(self.tags)))
            taken, made, gaps = ordering.gather(
                *self._buffer, times, values, columns, tag_of, labels, rows, out
            )
            if made:
                stretches += self._stretches(rows[:made], out[:made], gaps, names)
            if taken == len(times):
                break
            times, values, columns, labels = times[taken:], values[taken:], columns[taken:], labels[taken:]
        if names:
            waiting = self._buffer.slots["label"][: self._buffer.clock["waiting"][0]]
            self._labels = [names[label] for label in waiting if label >= 0]
            waiting[waiting >= 0] = np.arange(len(self._labels))
        return stretches

    def _stretches(self, rows: np.ndarray, values: np.ndarray, gaps: int, names: list[str]) -> list[Stretch]:
        times = rows["time"].copy()
        labels = [names[label] if label >= 0 else "" for label in rows["label"].tolist()] if names else None
        if not gaps:
            return [(Rows(self.asset, self.tags, times, values, False, labels), 0)]
        stretches = []
        for start, end in pairwise(sorted({0, *np.flatnonzero(rows["gap"]).tolist(), len(rows)})):
            gap, own = int(rows["gap"][start]), labels and labels[start:end]
            part = Rows(self.asset, self.tags, times[start:end], values[start:end], gap != 0, own)
            stretches.append((part, max(gap, 0)))
        return stretches

    def state(self) -> State:
        return {
            "tags": self.tags,
            "warm_up": None if self._warm_up is None else self._warm_up.state(),
            "buffer": self._buffer._asdict(),
            "labels": self._labels,
            "past_limit": self._past_limit,
            "ties": [self._per_stamp, self._seen],
        }

    def restore(self, state: State) -> None:
        if state["warm_up"] is not None:
            assert self._warm_up is not None
            self._warm_up.restore(state["warm_up"])
            return
        self._warm_up, self.tags = None, tuple(state["tags"])
        self._labels, self._past_limit = state["labels"], state["past_limit"]
        saved = state["buffer"]
        clock = checked(saved["clock"], ordering.CLOCK, 1)
        slots = checked(saved["slots"], ordering.SLOT, None)
        cells = checked(saved["cells"], ordering.CELL, len(slots), len(self.tags))
        latest = checked(saved["latest"], ordering.CELL, len(self.tags))
        places_whole = sorted(slots["place"].tolist()) == list(range(len(slots)))
        if not (places_whole and 0 <= clock["waiting"][0] < len(slots) and clock["period"][0] > 0):
            raise StateError("the saved state is damaged: the waiting rows do not add up")
        self._buffer = ordering.Buffer(clock, slots, cells, latest)
        self._per_stamp, self._seen = state["ties"][0], checked(state["ties"][1], ties.SEEN, len(self.tags))
        if self._settings.period != (self.period if clock["on_grid"][0] else None):
            raise changed_setting("rows.period")
        self._configure()
