"""The one row assembler, for files and topics: an asset's updates in, live rows in time order out."""

from itertools import pairwise
from typing import Annotated

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from driftwarden.schemas.migrations import assembly as migrations
from driftwarden.schemas.records import BAD, Rows, Samples
from driftwarden.schemas.stored import Array, require, stored
from driftwarden.schemas.times import MINUTE, NEVER
from driftwarden.stages.assembly import ordering, silences, ties, updates
from driftwarden.stages.assembly.behind import Behind
from driftwarden.stages.assembly.buffer import Buffer, new_buffer
from driftwarden.stages.assembly.ledger import Ledger, new_ledger
from driftwarden.stages.assembly.warmup import WarmUp, pace, wild_gap
from driftwarden.stages.settings import RowSettings, changed_setting

MOST_TAGS = 5000
_LATE_ROWS = 5
_MOST_LATE_ROWS = 1000
_BLOCK_VALUES = 1 << 19
_ASIDE_VALUES = 1 << 14
_MOST_PASSING = 64  # moments at which tags began that did not go on
_PASSING_PERIODS = 20
_NO_ASIDE = np.zeros(0, ordering.ASIDE)
_NO_COLUMNS = np.zeros(0, np.int32)
_NO_LABELS = np.zeros(0, np.int64)


class Assembled(Struct):
    rows: Rows  # NaN is a value not sent
    silence: int  # the limit that the gap before them passed, or 0


@stored(migrations.assembler_from_1)
class AssemblerState(Struct):
    warm_up: list[Samples] | None = []  # the first updates, until they show the period
    tags: tuple[str, ...] = ()  # in order of their first value
    buffer: Buffer = field(default_factory=new_buffer)
    ledger: Ledger = field(default_factory=new_ledger)
    behind: Behind = field(default_factory=Behind)
    labels: list[str] = []  # of the waiting rows
    past_limit: int = 0
    refused: int = NEVER  # the time of the last update for which new tags were refused
    per_stamp: int = 1
    seen: Annotated[np.ndarray, Array(ties.SEEN, "tags", 2)] = field(
        default_factory=lambda: np.zeros((0, 2), ties.SEEN)
    )

    def check(self) -> None:
        widths = {self.buffer.cells.shape[1], len(self.ledger.tracks), len(self.tags)}
        require(len(widths) == 1, "the waiting rows do not match the tags")
        held = np.concatenate([self.behind.new["tag"], self.behind.doubtful["tag"]])
        require(((held >= 0) & (held < len(self.tags))).all(), "a late update has no tag")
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
        clock = self.state.buffer.clock[0]
        return int(
            min(self._settings.lateness or self.period, clock["silence"]) + clock["delay"] * self.period
        )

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

    @property
    def has_gone_on(self) -> bool:
        """Whether any tag has had two times."""
        return self._warm_up is None or self._warm_up.has_gone_on

    @property
    def late_values(self) -> int:
        """How many `take_late` would give."""
        return len(self.state.behind.new)

    def is_behind(self, samples: Samples) -> bool:
        """Whether they begin before the last row."""
        return bool(samples.times[0] < self.state.buffer.clock["last"][0])

    def take_late(self) -> Samples | None:
        """The new samples whose rows had gone, in time order."""
        return self.state.behind.take_new(self.asset, self.state.tags)

    def blank(self) -> AssemblerState:
        """For another stream of this asset: the same tags and pace, and no rows."""
        tags, buffer = self.state.tags, new_buffer().enlarged(0, len(self.state.tags))
        for name in ("period", "on_grid", "silence"):
            buffer.clock[name] = self.state.buffer.clock[name]
        return AssemblerState(
            None, tags, buffer, new_ledger().widened(len(tags)), seen=np.zeros((len(tags), 2), ties.SEEN)
        )

    def tick(self, now: int) -> list[Assembled] | None:
        """The rows of a clock that is set back, or None while the late samples may yet be the live ones."""
        is_wrong = self.state.behind.tick(now, self.state.buffer.clock[0])
        return None if is_wrong is None else self._set_back() if is_wrong else []

    def flush(self, final: bool = False) -> list[Assembled]:
        """Lets the waiting rows go, but for those whose time is in doubt: overtaken, or alone after a gap."""
        if self._warm_up is not None and not (final and self._warm_up.parts):
            return []
        stretches = [] if self._warm_up is None else self._start()
        clock, _, slots, _ = self.state.buffer
        waiting = int(clock["waiting"][0])
        if not waiting:
            return stretches
        sure = int(np.append(slots["overtaken"][:waiting] >= ordering.OVERTAKEN, True).argmax())
        before, newest = [NEVER, int(clock["last"][0]), *slots["time"][:sure].tolist()][-2:]
        limit = wild_gap(self.period) if final else clock["silence"][0]
        stretches += self.drain(sure - bool(before != NEVER and newest - before > limit))
        if final:
            self._drop_waiting()
        return stretches

    def drain(self, rows: int | None = None) -> list[Assembled]:
        """Lets that many of the waiting rows go, or all."""
        nothing = Samples(self.asset, (), np.zeros(0, np.int64), np.zeros((0, 0)))
        return self._gather(nothing, _NO_COLUMNS, len(self.state.buffer.slots) if rows is None else rows)[0]

    def _drop_waiting(self) -> None:
        clock, _, slots, cells = self.state.buffer
        while clock["waiting"][0]:
            ordering.drop_wild(clock[0], slots, cells)

    def _set_back(self) -> list[Assembled]:
        state, clock = self.state, self.state.buffer.clock
        run = state.behind.take_run(self.asset, state.tags, clock[0])
        if run is None:
            return []
        stretches = self.flush()
        self._drop_waiting()
        state.ledger.forget_from(int(run.times[0]))
        clock["last"], clock["due"], clock["rewound"] = run.times[0] - self.period, NEVER, 1
        return stretches + self._gather(run, np.arange(len(state.tags), dtype=np.int32), self._room(run))[0]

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
        settings, clock = self._settings, self.state.buffer.clock
        late_rows = -(-settings.lateness // self.period) if settings.lateness else _LATE_ROWS
        clock["lateness"] = min(late_rows + 1, _MOST_LATE_ROWS)
        clock["silence"] = settings.silence or clock["silence"]
        clock["silence_fixed"] = settings.silence is not None
        self._make_room()

    def _make_room(self) -> None:
        state, clock = self.state, self.state.buffer.clock[0]
        clock["most_delay"] = min(_MOST_LATE_ROWS, _BLOCK_VALUES // max(len(state.tags), 1))
        state.buffer = state.buffer.enlarged(ordering.slots_needed(clock), len(state.tags))

    def _assemble(self, samples: Samples) -> list[Assembled]:
        """A tag counts from its first value on, wherever the blocks were cut."""
        state = self.state
        stretches: list[Assembled] = []
        while len(samples.times):
            tag_of, unknown = self._bind(samples.tags)
            if not len(unknown):
                return stretches + self._gather_all(samples, tag_of)
            rows, tags, _ = updates.sent(samples)
            new = np.isin(tags, unknown)
            is_open = np.abs(samples.times[rows] - state.refused) > 5 * _PASSING_PERIODS * self.period
            end = int(np.append(rows[new & is_open & (len(state.tags) < MOST_TAGS)], len(samples.times))[0])
            state.past_limit += int(np.count_nonzero(new & (rows < end)))
            stretches += self._gather_all(updates.take(samples, slice(end)), tag_of)
            if end < len(samples.times) and self._has_passing_names():
                state.refused = int(samples.times[end])
            elif end < len(samples.times):
                self._add_tags([samples.tags[tag] for tag in tags[new & (rows == end)]])
            samples = updates.take(samples, slice(end, None))
        return stretches

    def _has_passing_names(self) -> bool:
        """Names that change with each message begin at ever new times, and do not go on."""
        tracks = self.state.ledger.tracks
        passing = tracks["first"][tracks["time"] - tracks["first"] < _PASSING_PERIODS * self.period]
        return len(np.unique(passing // self.period)) >= _MOST_PASSING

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
        state.ledger = state.ledger.widened(len(added))
        state.seen = np.vstack([state.seen, np.zeros((len(added), 2), ties.SEEN)])
        state.tags += tuple(added)
        self._bound = None
        self._make_room()

    def _room(self, samples: Samples) -> int:
        most = min(len(samples.times), _BLOCK_VALUES // max(len(self.state.tags), 1))
        return most + len(self.state.buffer.slots)

    def _gather_all(self, samples: Samples, tag_of: np.ndarray) -> list[Assembled]:
        state = self.state
        if not len(samples.times):
            return []
        if self._settings.no_data:
            values = np.where(np.isin(samples.values, self._settings.no_data), BAD, samples.values)
            samples = replace(samples, values=values)
        if state.per_stamp > 1:
            times = ties.spread(state.seen, state.per_stamp, self.period, *_arrays(samples), tag_of)
            samples = replace(samples, times=times)
        stretches, taken = self._gather(samples, tag_of, self._room(samples))
        while taken is not None:
            stretches += self._set_back()
            samples = updates.take(samples, slice(taken, None))
            more, taken = self._gather(samples, tag_of, self._room(samples) if len(samples.times) else 0)
            stretches += more
        return stretches

    def _gather(self, samples: Samples, tag_of: np.ndarray, room: int) -> tuple[list[Assembled], int | None]:
        """Also gives the number of updates taken, if it stopped because the clock is wrong."""
        state = self.state
        times, values, columns = _arrays(samples)
        names, labels = state.labels, _NO_LABELS
        if samples.labels is not None:
            given = np.fromiter(map(bool, samples.labels), bool, len(times))
            names, labels = names + samples.labels, np.where(given, len(names) + np.arange(len(times)), -1)
        aside, stretches = _NO_ASIDE, []
        while True:
            rows, out = np.empty(room, ordering.ROW), np.empty((room, len(state.tags)))
            taken, made, gaps, put, has_doubled = ordering.gather(
                *state.buffer, *state.ledger, times, values, columns, tag_of, labels, rows, out, aside
            )
            if made:
                stretches += self._stretches(rows[:made], out[:made], gaps, names)
            if put:
                state.behind.add(aside[:put], names, state.buffer.clock[0], state.ledger)
            is_wrong = has_doubled and state.behind.outruns(state.buffer.clock[0])
            if is_wrong or taken == len(times):
                break
            times, values, columns, labels = times[taken:], values[taken:], columns[taken:], labels[taken:]
            self._make_room()
            room = min(room, 2 * taken + 64) + len(state.buffer.slots)
            aside = aside if len(aside) else np.empty(_ASIDE_VALUES + values.shape[1], ordering.ASIDE)
        if names:
            waiting = state.buffer.slots["label"][: state.buffer.clock["waiting"][0]]
            state.labels = [names[label] for label in waiting if label >= 0]
            waiting[waiting >= 0] = np.arange(len(state.labels))
        return stretches, len(samples.times) - len(times) + taken if is_wrong else None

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


def _arrays(samples: Samples) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    columns = _NO_COLUMNS if samples.columns is None else np.ascontiguousarray(samples.columns)
    return np.ascontiguousarray(samples.times), np.ascontiguousarray(samples.values), columns
