"""The one row assembler, for files and topics: an asset's updates in, rows in time order out."""

from itertools import pairwise
from typing import Annotated

import numpy as np
from msgspec import Struct, field

from driftwarden.schemas.migrations import assembly as migrations
from driftwarden.schemas.records import BAD, Rows, Samples
from driftwarden.schemas.stored import Array, require, stored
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


class Assembled(Struct):
    rows: Rows  # NaN is a value not sent
    silence: int  # the limit that the gap before them passed, or 0


@stored(migrations.assembler_from_1)
class AssemblerState(Struct):
    warm_up: list[Samples] | None = []  # the first updates, until they show the period
    tags: tuple[str, ...] = ()  # in order of their first value
    buffer: ordering.Buffer = field(default_factory=ordering.allocate)
    labels: list[str] = []  # of the waiting rows
    past_limit: int = 0
    per_stamp: int = 1
    seen: Annotated[np.ndarray, Array(ties.SEEN, "tags")] = field(
        default_factory=lambda: np.zeros(0, ties.SEEN)
    )

    def check(self) -> None:
        require(len(self.buffer.latest) == len(self.tags), "the waiting rows do not match the tags")
        require(self.warm_up is not None or self.buffer.clock["period"][0] > 0, "the rows have no period")


class Assembler:
    def __init__(self, asset: str, settings: RowSettings, state: AssemblerState) -> None:
        self.asset, self._settings, self.state = asset, settings, state
        self.period = int(state.buffer.clock["period"][0])  # 0 during the warm-up
        self._warm_up = None if state.warm_up is None else WarmUp(state.warm_up)
        self._bound: tuple[tuple[str, ...], np.ndarray, np.ndarray] | None = None
        if state.warm_up is None:
            if settings.period != (self.period if state.buffer.clock["on_grid"][0] else None):
                raise changed_setting("rows.period")
            self._configure()

    @property
    def tags(self) -> tuple[str, ...]:
        return self.state.tags

    @property
    def silence(self) -> int:
        """How long a gap after the latest row would be a silence."""
        if self._warm_up is not None:
            return self._settings.silence or 60 * MINUTE
        return int(silences.present_limit(self.state.buffer.clock[0], self.state.buffer.pauses))

    @property
    def patience(self) -> int:
        """How long waiting rows are held, by the wall clock, once nothing more arrives."""
        return min(self._settings.lateness or self.period, int(self.state.buffer.clock["silence"][0]))

    @property
    def is_stuck(self) -> bool:
        """Whether the latest updates were all from before the clock."""
        return bool(self.state.buffer.clock["late_run"][0] > _LATE_ROWS * len(self.state.tags))

    @property
    def dropped(self) -> dict[str, int]:
        clock = self.state.buffer.clock[0]
        counts = {"late": clock["late"], "repeated": clock["repeated"], "wild time": clock["wild"]}
        counts["too many tags"] = self.state.past_limit
        return {reason: int(count) for reason, count in counts.items() if count}

    def push(self, samples: Samples) -> list[Assembled]:
        if self._warm_up is None:
            return self._assemble(samples)
        rest = self._warm_up.add(samples)
        return [] if rest is None else self._start() + self._assemble(rest)

    def flush(self, final: bool = False) -> list[Assembled]:
        """Lets the waiting rows go. A lone row after a silence waits on for another to confirm its time."""
        if self._warm_up is not None and not (final and self._warm_up.parts):
            return []
        stretches = [] if self._warm_up is None else self._start()
        clock, slots = self.state.buffer.clock, self.state.buffer.slots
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

    def _start(self) -> list[Assembled]:
        assert self._warm_up is not None
        settings = self._settings
        first = updates.in_time_order(self._warm_up.parts)
        self._warm_up = self.state.warm_up = None
        period, usual_gap = pace(first)
        if not settings.period:
            self.state.per_stamp = ties.samples_per_stamp(first)
        clock = self.state.buffer.clock
        clock["period"] = self.period = settings.period or max(period // self.state.per_stamp, 1)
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
        settings, buffer = self._settings, self.state.buffer
        clock, slots = buffer.clock, buffer.slots
        late_rows = -(-settings.lateness // self.period) if settings.lateness else _LATE_ROWS
        clock["lateness"] = lateness = min(late_rows + 1, _MOST_LATE_ROWS)
        clock["silence"] = settings.silence or clock["silence"]
        clock["silence_fixed"] = settings.silence is not None
        roomy = ordering.allocate(max(lateness, len(slots) - 1), len(buffer.latest))
        roomy.slots[: len(slots)], roomy.cells[: len(slots)] = slots, buffer.cells
        self.state.buffer = buffer._replace(slots=roomy.slots, cells=roomy.cells)

    def _assemble(self, samples: Samples) -> list[Assembled]:
        """A tag counts from its first value on, wherever the blocks were cut."""
        stretches: list[Assembled] = []
        while len(samples.times):
            tag_of, unknown = self._bind(samples.tags)
            end, fresh = len(samples.times), []
            if len(unknown):
                rows, tags, _ = updates.sent(samples)
                new = np.isin(tags, unknown)
                if len(self.state.tags) == MOST_TAGS:
                    self.state.past_limit += int(new.sum())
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
            column_of, wants = (
                {tag: column for column, tag in enumerate(self.state.tags)},
                self._settings.wants,
            )
            unknown = [index for index, tag in enumerate(tags) if tag not in column_of and wants(tag)]
            self._bound = (
                tags,
                np.array([column_of.get(tag, -1) for tag in tags], np.int32),
                np.array(unknown),
            )
        return self._bound[1:]

    def _add_tags(self, tags: list[str]) -> None:
        state = self.state
        added = sorted(set(filter(self._settings.wants, tags)))[: MOST_TAGS - len(state.tags)]
        buffer = state.buffer
        state.buffer = buffer._replace(
            cells=np.hstack([buffer.cells, ordering.empty_cells(len(buffer.cells), len(added))]),
            latest=np.hstack([buffer.latest, ordering.empty_cells(len(added))]),
        )
        state.seen = np.hstack([state.seen, np.zeros(len(added), ties.SEEN)])
        state.tags += tuple(added)
        self._bound = None

    def _gather_all(self, samples: Samples, tag_of: np.ndarray) -> list[Assembled]:
        if not len(samples.times):
            return []
        most = min(len(samples.times), _BLOCK_VALUES // max(len(self.state.tags), 1))
        return self._gather(samples, tag_of, most + len(self.state.buffer.slots))

    def _gather(self, samples: Samples, tag_of: np.ndarray, room: int) -> list[Assembled]:
        state = self.state
        times, values = np.ascontiguousarray(samples.times), np.ascontiguousarray(samples.values)
        columns = _NO_COLUMNS if samples.columns is None else np.ascontiguousarray(samples.columns)
        if self._settings.no_data:
            values = np.where(np.isin(values, self._settings.no_data), BAD, values)
        if state.per_stamp > 1:
            times = ties.spread(state.seen, state.per_stamp, self.period, times, values, columns, tag_of)
        names, labels = state.labels, _NO_LABELS
        if samples.labels is not None:
            given = np.fromiter(map(bool, samples.labels), bool, len(times))
            names, labels = names + samples.labels, np.where(given, len(names) + np.arange(len(times)), -1)
        buffer, stretches = state.buffer, []
        while True:
            rows, out = np.empty(room, ordering.ROW), np.empty((room, len(state.tags)))
            taken, made, gaps = ordering.gather(
                buffer.clock, buffer.pauses, buffer.slots, buffer.cells, buffer.latest,
                times, values, columns, tag_of, labels, rows, out,
            )  # fmt: skip
            if made:
                stretches += self._stretches(rows[:made], out[:made], gaps, names)
            if taken == len(times):
                break
            times, values, columns, labels = times[taken:], values[taken:], columns[taken:], labels[taken:]
        if names:
            waiting = buffer.slots["label"][: buffer.clock["waiting"][0]]
            state.labels = [names[label] for label in waiting if label >= 0]
            waiting[waiting >= 0] = np.arange(len(state.labels))
        return stretches

    def _stretches(
        self, rows: np.ndarray, values: np.ndarray, gaps: int, names: list[str]
    ) -> list[Assembled]:
        times = rows["time"].copy()
        labels = [names[label] if label >= 0 else "" for label in rows["label"].tolist()] if names else None
        if not gaps:
            return [Assembled(Rows(self.asset, self.state.tags, times, values, False, labels), 0)]
        stretches = []
        for start, end in pairwise(sorted({0, *np.flatnonzero(rows["gap"]).tolist(), len(rows)})):
            gap, own = int(rows["gap"][start]), labels and labels[start:end]
            part = Rows(self.asset, self.state.tags, times[start:end], values[start:end], gap != 0, own)
            stretches.append(Assembled(part, max(gap, 0)))
        return stretches
