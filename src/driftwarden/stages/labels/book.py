"""Labels as plants give them (late, over a time range, amended, withdrawn), and the rows kept for them."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import asdict, replace

from driftwarden.errors import UserError
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import NORMAL, Label, Labelled, Origin, Rows, reject
from driftwarden.schemas.state import State
from driftwarden.schemas.stored import from_state, to_state
from driftwarden.schemas.times import MINUTE, NEVER, iso
from driftwarden.stages.cuts import cut, only, with_label
from driftwarden.stages.labels import overlaps
from driftwarden.stages.store import RowStore, RowStoreState
from driftwarden.stages.wording import some_of

MOST_LABELS = 10_000
_PAGE_ROWS = 64
_IN_EPISODE, _LABELLED = 16, 64  # weights in the history: labels are mostly about episodes
_PLAIN = np.zeros(0, np.int64)
_MAY_BE = "the asset was off or silent, or drift.history_kib is too small"
_BASELINE = "baseline"
_MOST_ACCEPTED = 8

Resolved = tuple[Labelled | Reject, list[Rows]]
"""What a label came to, and those of its rows that are newly of its class."""


class LabelBook:
    """A label waits until the asset's clock has passed its end and the time of its report.

    One with no end is applied to the rows so far, and again each time its length has doubled.
    The baseline and accepted drifts are labels of the class `normal`, which sleep until there is another.
    """

    def __init__(self, asset: str, history_bytes: int) -> None:
        self._asset, self._bytes = asset, history_bytes
        self._history = RowStore(asset, history_bytes, _PAGE_ROWS, np.float32, True, RowStoreState())
        self._waiting: list[tuple[int, Label]] = []  # in order of arrival, each with the time it is due
        self._applied: dict[str, tuple[Label, int]] = {}  # by id, with the time of the last row given on
        self._asleep: list[Label] = []
        self._accepted: list[str] = []
        self._baseline: Label | None = None
        self._left_out: list[str] = []  # of the baseline
        self.due: int | None = None

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def add(self, label: Label) -> None:
        if label.start is not None and label.end is not None and label.end < label.start:
            raise UserError(f"label {label.id} ends before it starts")
        if len(self._waiting) >= MOST_LABELS:
            raise UserError(f"at most {MOST_LABELS:,} labels can wait for an asset's data")
        if label.reported is None:
            self._drop_replaced(label)
        times = [label.reported] if label.label is None else [label.reported, label.start, label.end]
        self._wait(max(NEVER if time is None else time for time in times), label)

    def _wait(self, due: int, label: Label) -> None:
        self._waiting.append((due, label))
        self.due = due if self.due is None else min(due, self.due)

    def _drop_replaced(self, label: Label) -> None:
        """Drops the waiting labels that this one amends. Their id is known from now on."""
        before = len(self._waiting)
        self._keep([(due, other) for due, other in self._waiting if not _replaces(label, other)])
        if len(self._waiting) < before:
            self._applied.setdefault(label.id, (Label(self._asset, label.id, None, NEVER, NEVER), NEVER))

    def _keep(self, waiting: list[tuple[int, Label]]) -> None:
        self._waiting, self.due = waiting, min((due for due, _ in waiting), default=None)

    def known_faults(self, now: int) -> list[Label]:
        waiting = [label for _, label in self._waiting if label.reported is None or label.reported <= now]
        latest = {label.id: label for label in (*(label for label, _ in self._applied.values()), *waiting)}
        return [label for label in latest.values() if label.label not in (None, NORMAL)]

    def mark_baseline(self, start: int, end: int, left_out: Sequence[Label]) -> None:
        self._baseline = Label(self._asset, _BASELINE, NORMAL, start, end)
        self._left_out = [label.id for label in overlaps.rivals(self._baseline, left_out)]
        self._history.pin(start, end)
        self._add_healthy(self._baseline, False)

    def accept(self, start: int, end: int, at_once: bool) -> None:
        label = Label(self._asset, f"accepted {iso(end)}", NORMAL, start, end)
        self._accepted = [*self._accepted[1 - _MOST_ACCEPTED :], label.id]
        self._asleep = [own for own in self._asleep if own.id in (_BASELINE, *self._accepted)]
        self._history.favour(start, end, _LABELLED)
        self._add_healthy(label, at_once)

    def undo_accept(self) -> None:
        id = self._accepted.pop() if self._accepted else None
        self._asleep = [label for label in self._asleep if label.id != id]
        if id in self._applied:
            self.add(Label(self._asset, id, None))

    def _add_healthy(self, label: Label, at_once: bool) -> None:
        if at_once or any(other.label for other, _ in self._applied.values()):
            self._wait(NEVER, label)
        else:
            self._asleep.append(label)

    def notes(self) -> list[str]:
        applied = (label for label, _ in self._applied.values() if label.label)
        inside = overlaps.rivals(self._baseline, applied) if self._baseline else []
        late = [label.id for label in inside if label.id not in self._left_out]
        remark = (
            "The baseline was learned as healthy, but holds a labelled fault, so drift like it may be missed"
        )
        return [f"{remark}: {some_of(late)}."] if late else []

    def remember(self, rows: Rows, active: np.ndarray | None) -> None:
        """`active` marks the rows of an open drift episode."""
        weights = _PLAIN if active is None else active * _IN_EPISODE
        for _, label in self._waiting:
            if label.reported is None and (label.start is None or label.start <= rows.times[-1]):
                covered = rows.times >= (NEVER if label.start is None else label.start)
                weights = np.maximum(covered * _LABELLED, weights if len(weights) else 0)
        self._history.add(rows, weights)

    def resolve(self, now: int | None, final: bool) -> Iterator[Resolved]:
        """Applies each label that is due, or all if `final`."""
        ready = [entry for entry in self._waiting if final or (now is not None and entry[0] <= now)]
        self._keep([] if final else [entry for entry in self._waiting if now is None or entry[0] > now])
        for _, label in sorted(ready, key=lambda entry: entry[1].reported or NEVER):
            self._drop_replaced(label)
            yield from self._apply(label, now)
            if (
                label.label
                and label.end is None
                and label.id in self._applied
                and now is not None
                and not final
            ):
                first = self._history.between(label.start, now)[0].times[0]
                self._wait(now + max(now - int(first), MINUTE), label)

    def _apply(self, label: Label, now: int | None) -> Iterator[Resolved]:
        before, since = self._applied.pop(label.id, (None, NEVER))
        if label.label and self._history.between(label.start, label.end):
            asleep, self._asleep = self._asleep, []
            self._applied |= {own.id: (own, NEVER) for own in asleep}
            self._applied[label.id] = label, since if before and before.label == label.label else NEVER
            yield from map(self._give, [*asleep, label])
        else:
            if before and before.label:
                yield Labelled(self._asset, label.id, None, []), []
            if label.label:
                yield reject(label, f"label {label.id} matches no rows: {self._why_not(label, now)}"), []
            elif before is None:
                yield reject(label, f"label {label.id} cannot be withdrawn: this asset has no such label"), []
            label = replace(label, label=None)
        if label != before:
            yield from self._settle_overlaps(label, before)
        if len(self._applied) > MOST_LABELS:
            del self._applied[next(iter(self._applied))]

    def _settle_overlaps(self, label: Label, before: Label | None) -> Iterator[Resolved]:
        """The labels that this one overlaps, or overlapped, lose rows to it or get them back."""
        rivals = self._rivals(label)
        for rival in {own.id: own for own in (*rivals, *self._rivals(before))}.values():
            yield self._give(rival)
        for rival in rivals:
            if _BASELINE not in (rival.id, label.id):
                yield reject(label, overlaps.disagreement(rival, label)), []

    def _rivals(self, label: Label | None) -> list[Label]:
        if not (label and label.label):
            return []
        return overlaps.rivals(label, (other for other, _ in self._applied.values() if other.label))

    def _give(self, label: Label) -> Resolved:
        assert label.label
        self._history.favour(label.start, label.end, _LABELLED)
        stretches = self._history.between(label.start, label.end)
        for rival in self._rivals(label):
            if label.id == _BASELINE or not (rival.id == _BASELINE or overlaps.wins(label, rival)):
                stretches = [
                    own for rows in stretches for own in only(rows, ~overlaps.covers(rival, rows.times))
                ]
        since = self._applied[label.id][1]
        new = [
            cut(rows, int(np.searchsorted(rows.times, since, "right")), len(rows.times)) for rows in stretches
        ]
        self._applied[label.id] = label, max([since, *(int(rows.times[-1]) for rows in stretches)])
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

    def state(self) -> State:
        return {
            "history": to_state(self._history.state),
            "waiting": [[due, asdict(label)] for due, label in self._waiting],
            "applied": [[since, asdict(label)] for label, since in self._applied.values()],
            "healthy": [[asdict(label) for label in self._asleep], self._accepted, self._left_out],
            "baseline": self._baseline and asdict(self._baseline),
        }

    def restore(self, state: State) -> None:
        history = from_state(RowStoreState, state["history"])
        self._history = RowStore(self._asset, self._bytes, _PAGE_ROWS, np.float32, True, history)
        self._keep([(due, _label(saved)) for due, saved in state["waiting"]])
        self._applied = {saved["id"]: (_label(saved), since) for since, saved in state["applied"]}
        asleep, self._accepted, self._left_out = state["healthy"]
        self._asleep = [_label(saved) for saved in asleep]
        self._baseline = state["baseline"] and _label(state["baseline"])


def _label(saved: State) -> Label:
    return Label(**{**saved, "origin": saved["origin"] and Origin(*saved["origin"])})


def _replaces(label: Label, other: Label) -> bool:
    return other.id == label.id and (other.reported or NEVER) <= (label.reported or NEVER)
