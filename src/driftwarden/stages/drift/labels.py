"""Labels as plants give them (late, over a time range, amended, withdrawn), and the rows kept for them."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import asdict

from driftwarden.errors import UserError
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Label, Labelled, Origin, Rows, reject
from driftwarden.schemas.state import State
from driftwarden.schemas.times import MINUTE, iso
from driftwarden.stages.rows.cuts import cut, with_label
from driftwarden.stages.rows.ordering import NEVER
from driftwarden.stages.rows.store import RowStore

MOST_LABELS = 10_000
_PAGE_ROWS = 64
_IN_EPISODE, _LABELLED = 16, 64  # weights in the history: labels are mostly about episodes
_PLAIN = np.zeros(0, np.int64)


class LabelBook:
    """A label waits until the asset's clock has passed its end and the time of its report.

    One with no end is applied to the rows so far, and again each time its length has doubled.
    """

    def __init__(self, asset: str, history_bytes: int) -> None:
        self._history = RowStore(asset, history_bytes, _PAGE_ROWS, np.float32, fading=True)
        self._waiting: list[tuple[int, Label]] = []  # in order of arrival, each with the time it is due
        self._applied: dict[str, tuple[str, int]] = {}  # by id: the class, and the last row's time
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
            self._applied.setdefault(label.id, ("", NEVER))

    def _keep(self, waiting: list[tuple[int, Label]]) -> None:
        self._waiting, self.due = waiting, min((due for due, _ in waiting), default=None)

    def remember(self, rows: Rows, active: np.ndarray | None) -> None:
        """`active` marks the rows of an open drift episode."""
        weights = _PLAIN if active is None else active * _IN_EPISODE
        for _, label in self._waiting:
            if label.reported is None and (label.start is None or label.start <= rows.times[-1]):
                covered = rows.times >= (NEVER if label.start is None else label.start)
                weights = np.maximum(covered * _LABELLED, weights if len(weights) else 0)
        self._history.add(rows, weights)

    def resolve(self, now: int | None, final: bool) -> Iterator[tuple[Labelled | Reject, list[Rows]]]:
        """Each label that is due (or all, if `final`), with those of its rows that are newly of its class."""
        ready = [entry for entry in self._waiting if final or (now is not None and entry[0] <= now)]
        self._keep([] if final else [entry for entry in self._waiting if now is None or entry[0] > now])
        for _, label in sorted(ready, key=lambda entry: entry[1].reported or NEVER):
            self._drop_replaced(label)
            yield from self._apply(label, now)
            if label.label is not None and label.end is None and label.id in self._applied and not final:
                assert now is not None
                first = self._history.between(label.start, now)[0].times[0]
                self._wait(now + max(now - int(first), MINUTE), label)

    def _apply(self, label: Label, now: int | None) -> Iterator[tuple[Labelled | Reject, list[Rows]]]:
        before = self._applied.pop(label.id, None)
        stretches = [] if label.label is None else self._history.between(label.start, label.end, _LABELLED)
        if label.label is not None and stretches:
            since = before[1] if before and before[0] == label.label else NEVER
            new = [
                cut(rows, int(np.searchsorted(rows.times, since, "right")), len(rows.times))
                for rows in stretches
            ]
            self._applied[label.id] = label.label, int(stretches[-1].times[-1])
            if len(self._applied) > MOST_LABELS:
                del self._applied[next(iter(self._applied))]
            unlearned = [with_label(rows, label.label) for rows in new if len(rows.times)]
            yield Labelled(label.asset, label.id, label.label, stretches), unlearned
            return
        if before and before[0]:
            yield Labelled(label.asset, label.id, None, []), []
        if label.label is not None:
            yield reject(label, f"label {label.id} matches no rows: {self._why_not(label, now)}"), []
        elif before is None:
            yield reject(label, f"label {label.id} cannot be withdrawn: this asset has no such label"), []

    def _why_not(self, label: Label, now: int | None) -> str:
        kept = self._history.between(None, None)
        if now is None or not kept:
            return "no samples of this asset have arrived"
        span = f"the rows kept run from {iso(kept[0].times[0])} to {iso(now)}"
        if (label.start is not None and label.start > now) or (label.end or now) < kept[0].times[0]:
            return span
        return f"{span}, but none falls in its range (drift.history_kib sets how many are kept)"

    def state(self) -> State:
        return {
            "history": self._history.state(),
            "waiting": [[due, asdict(label)] for due, label in self._waiting],
            "applied": self._applied,
        }

    def restore(self, state: State) -> None:
        self._history.restore(state["history"])
        self._keep(
            [
                (due, Label(**{**label, "origin": label["origin"] and Origin(*label["origin"])}))
                for due, label in state["waiting"]
            ]
        )
        self._applied = {id: (name, time) for id, (name, time) in state["applied"].items()}


def _replaces(label: Label, other: Label) -> bool:
    return other.id == label.id and (other.reported or NEVER) <= (label.reported or NEVER)
