"""Labels as plants give them (late, over a time range, amended, withdrawn), and the rows kept for them."""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from driftwarden.errors import UserError
from driftwarden.schemas.migrations import labels as migrations
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import NORMAL, Label, Labelled, Rows, reject
from driftwarden.schemas.stored import stored
from driftwarden.schemas.times import MINUTE, NEVER, Span, iso
from driftwarden.stages.cuts import cut, only, with_label
from driftwarden.stages.labels import overlaps
from driftwarden.stages.store import RowStore, RowStoreState
from driftwarden.stages.wording import some_of

MOST_LABELS = 10_000
_PAGE_ROWS = 64
_IN_EPISODE, _LABELLED = 16, 64  # weights in the history: labels are mostly about episodes
_PLAIN = np.zeros(0, np.int64)
_MAY_BE = "the asset was off or silent, or drift.history_kib is too small"
_MOST_ACCEPTED = 8
_MOST_AT_ONCE = 16
_MOST_OVERLAPS = 1000  # settling them takes a time that grows with their square

Resolved = tuple[Labelled | Reject, list[Rows]]
"""What a label came to, and those of its rows that are newly of its class."""


@stored()
class Waiting(NamedTuple):
    due: int
    label: Label


@stored()
class Applied(NamedTuple):
    label: Label
    given_until: int = NEVER  # the time of its last row that was given on


@stored(migrations.book_from_1)
class LabelBookState(Struct):
    history: RowStoreState = field(default_factory=RowStoreState)
    waiting: list[Waiting] = []  # in order of arrival
    applied: dict[str, Applied] = {}  # by id
    asleep: list[Label] = []
    accepted: list[str] = []  # the ids of the accepted drifts
    healthy_range: Label | None = None  # from the first of the next to the last
    healthy_spans: list[Span] = []
    left_out: list[str] = []  # the ids of the faults that the baseline was fitted without
    since_row: int = 0  # labels that have come since the last row


class LabelBook:
    """A label waits until the asset's clock has passed its end and the time of its report.

    One with no end is applied to the rows so far, and again each time its length has doubled.
    The healthy range and accepted drifts are labels of the class `normal`, asleep until there is another.
    Each label can change the rows of the ones before it, so a flood of them waits, to be applied together.
    """

    def __init__(self, asset: str, history_bytes: int, state: LabelBookState) -> None:
        self._asset, self.state = asset, state
        self._history = RowStore(asset, history_bytes, _PAGE_ROWS, np.float32, True, state.history)
        self.due: int | None = None  # the earliest of the waiting labels
        self._keep(state.waiting)

    @property
    def is_waiting(self) -> bool:
        return bool(self.state.waiting)

    @property
    def is_flooded(self) -> bool:
        return self.state.since_row > _MOST_AT_ONCE

    def add(self, label: Label) -> None:
        if label.start is not None and label.end is not None and label.end < label.start:
            raise UserError(f"label {label.id} ends before it starts")
        if len(self.state.waiting) >= MOST_LABELS:
            raise UserError(f"at most {MOST_LABELS:,} labels can wait for an asset's data")
        if label.reported is None:
            self._drop_replaced(label)
        self.state.since_row += 1
        times = [label.reported] if label.label is None else [label.reported, label.start, label.end]
        self._wait(max(NEVER if time is None else time for time in times), label)

    def _wait(self, due: int, label: Label) -> None:
        self.state.waiting.append(Waiting(due, label))
        self.due = due if self.due is None else min(due, self.due)

    def _drop_replaced(self, label: Label) -> None:
        """Drops the waiting labels that this one amends. Their id is known from now on."""
        before = len(self.state.waiting)
        self._keep([entry for entry in self.state.waiting if not overlaps.replaces(label, entry.label)])
        if len(self.state.waiting) < before:
            self.state.applied.setdefault(label.id, Applied(Label(self._asset, label.id, None, NEVER, NEVER)))

    def _keep(self, waiting: list[Waiting]) -> None:
        self.state.waiting, self.due = waiting, min((due for due, _ in waiting), default=None)

    def known_faults(self, now: int) -> list[Label]:
        waiting = [
            label for _, label in self.state.waiting if label.reported is None or label.reported <= now
        ]
        latest = {
            label.id: label for label in (*(label for label, _ in self.state.applied.values()), *waiting)
        }
        return [label for label in latest.values() if label.label not in (None, NORMAL)]

    def mark_healthy_range(self, spans: list[Span], left_out: Sequence[Label]) -> None:
        self.state.healthy_spans, start, end = spans, spans[0].start, spans[-1].end - 1
        self.state.healthy_range = Label(self._asset, overlaps.HEALTHY_RANGE, NORMAL, start, end)
        self.state.left_out = [label.id for label in overlaps.rivals(self.state.healthy_range, left_out)]
        self._history.pin(start, end)
        self._add_healthy(self.state.healthy_range, False)

    def accept(self, start: int, end: int, at_once: bool) -> None:
        label = Label(self._asset, f"accepted {iso(end)}", NORMAL, start, end)
        self.state.accepted = [*self.state.accepted[1 - _MOST_ACCEPTED :], label.id]
        self.state.asleep = [
            own for own in self.state.asleep if own.id in (overlaps.HEALTHY_RANGE, *self.state.accepted)
        ]
        self._history.favour(start, end, _LABELLED)
        self._add_healthy(label, at_once)

    def undo_accept(self) -> None:
        id = self.state.accepted.pop() if self.state.accepted else None
        self.state.asleep = [label for label in self.state.asleep if label.id != id]
        if id in self.state.applied:
            self.add(Label(self._asset, id, None))

    def _add_healthy(self, label: Label, at_once: bool) -> None:
        if at_once or any(other.label for other, _ in self.state.applied.values()):
            self._wait(NEVER, label)
        else:
            self.state.asleep.append(label)

    def notes(self) -> list[str]:
        applied = self._standing()
        inside = overlaps.rivals(self.state.healthy_range, applied) if self.state.healthy_range else []
        late = [
            label.id
            for label in inside
            if label.id not in self.state.left_out
            and overlaps.rivals(label, self._parts(self.state.healthy_range))
        ]
        remark = (
            "The baseline was learned as healthy, but holds a labelled fault, so drift like it may be missed"
        )
        return [f"{remark}: {some_of(late)}."] if late else []

    def remember(self, rows: Rows, active: np.ndarray | None) -> None:
        """`active` marks the rows of an open drift episode."""
        weights = _PLAIN if active is None else active * _IN_EPISODE
        starts = [overlaps.span(label)[0] for _, label in self.state.waiting if label.reported is None]
        if starts and min(starts) <= rows.times[-1]:
            weights = np.maximum((rows.times >= min(starts)) * _LABELLED, weights if len(weights) else 0)
        self.state.since_row = 0
        self._history.add(rows, weights)

    def resolve(self, now: int | None, final: bool) -> Iterator[Resolved]:
        """Applies each label that is due, or all if `final`. Then those whose rows changed go on, once."""
        ready = [entry for entry in self.state.waiting if final or (now is not None and entry.due <= now)]
        self._keep([] if final else [entry for entry in self.state.waiting if now is None or entry.due > now])
        changed: dict[str, Label] = {}
        for _, label in sorted(ready, key=lambda entry: entry.label.reported or NEVER):
            self._drop_replaced(label)
            yield from ((record, []) for record in self._apply(label, now, changed))
            if label.end is None and label.id in self.state.applied and now is not None and not final:
                first = self._history.times(label.start, None)[0]
                self._wait(now + max(now - int(first), MINUTE), label)
        yield from (self._give(label) for id, label in changed.items() if id in self.state.applied)

    def _apply(self, label: Label, now: int | None, changed: dict[str, Label]) -> Iterator[Labelled | Reject]:
        before, since = self.state.applied.pop(label.id, (None, NEVER))
        problem = label.label and self._problem(label, label != before, now)
        if label.label and not problem:
            asleep, self.state.asleep = self.state.asleep, []
            self.state.applied |= {own.id: Applied(own) for own in asleep}
            self.state.applied[label.id] = Applied(
                label, since if before and before.label == label.label else NEVER
            )
            changed |= {own.id: own for own in (*asleep, label)}
        else:
            if before and before.label:
                yield Labelled(self._asset, label.id, None, [])
            if problem:
                yield reject(label, f"label {label.id} {problem}")
            elif before is None:
                yield reject(label, f"label {label.id} cannot be withdrawn: this asset has no such label")
            label = replace(label, label=None)
        if label != before:
            for version in (label, before):
                if version and version.label:
                    changed |= self._losers(version, changed)
            if label.label:
                yield from overlaps.disagreements(label, overlaps.rivals(label, self._standing()))
        if len(self.state.applied) > MOST_LABELS:
            del self.state.applied[next(iter(self.state.applied))]

    def _problem(self, label: Label, is_new: bool, now: int | None) -> str | None:
        if not len(self._history.times(label.start, label.end)):
            return f"matches no rows: {self._why_not(label, now)}"
        if is_new and len(overlaps.overlapping(label, self._standing())) >= _MOST_OVERLAPS:
            return f"overlaps {_MOST_OVERLAPS:,} others: give the earlier ones an end"
        return None

    def _standing(self) -> list[Label]:
        return [label for label, _ in self.state.applied.values() if label.label]

    def _losers(self, label: Label, known: Container[str]) -> dict[str, Label]:
        """The further labels that would have more rows without this one."""
        others = overlaps.overlapping(label, self._standing())
        times = self._history.times(label.start, label.end)
        return {
            other.id: other
            for other in others
            if other.id not in known
            and overlaps.yields_to(other, label)
            and overlaps.owned(other, reversed(others), times).any()
        }

    def _parts(self, label: Label | None) -> list[Label]:
        """The healthy range has none of the rows between its spans."""
        if label and label == self.state.healthy_range:
            return overlaps.healthy_labels(self._asset, self.state.healthy_spans)
        return [label] if label else []

    def _give(self, label: Label) -> Resolved:
        assert label.label
        self._history.favour(label.start, label.end, _LABELLED)
        others = overlaps.overlapping(label, self._standing())
        times = np.concatenate([self._history.times(part.start, part.end) for part in self._parts(label)])
        times = times[overlaps.owned(label, others, times)]
        stretches = [
            replace(own, times=own.times.copy(), values=own.values.copy())  # a view would keep all alive
            for rows in (self._history.between(times.min(), times.max()) if len(times) else ())
            for own in only(rows, np.isin(rows.times, times))
        ]
        since = self.state.applied[label.id].given_until
        new = [
            cut(rows, int(np.searchsorted(rows.times, since, "right")), len(rows.times)) for rows in stretches
        ]
        self.state.applied[label.id] = Applied(
            label, max([since, *(int(rows.times[-1]) for rows in stretches)])
        )
        unlearned = [with_label(rows, label.label) for rows in new if len(rows.times)]
        return Labelled(self._asset, label.id, label.label if stretches else None, stretches), unlearned

    def _why_not(self, label: Label, now: int | None) -> str:
        kept = self._history.between(None, None)
        if now is None or not kept:
            return "no samples of this asset have arrived"
        span = f"the rows kept run from {iso(kept[0].times[0])} to {iso(now)}"
        if (label.start is not None and label.start > now) or (label.end or now) < kept[0].times[0]:
            return span
        return f"{span}, but none falls in its range: {_MAY_BE}"
