"""Scores alerts and diagnoses against a ground truth. Time that the truth does not mention is healthy."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from statistics import fmean, median
from typing import NamedTuple, TypeVar

from msgspec import Struct

from driftwarden.schemas.outputs import Alert, Diagnosis, DriftType, Kind
from driftwarden.schemas.records import NORMAL
from driftwarden.schemas.times import DAY, SECOND, to_micros
from driftwarden.schemas.truth import Truth

MONTH = 30 * DAY
T = TypeVar("T", Truth, Alert, Diagnosis)


class Outcome(Struct):
    """What became of one event of the truth."""

    truth: Truth
    delay: float | None = None  # seconds to its first alert; None if it was missed
    drift_type: DriftType | None = None  # the last one given
    raises: int = 0

    @property
    def is_typed_right(self) -> bool | None:
        """None if it was missed, or has no type that an alert could name."""
        if self.delay is None or self.truth.drift_type in (None, "gradual"):
            return None
        return self.drift_type == self.truth.drift_type


class ClassScore(Struct):
    """Shares of the time in one true class, as means over the assets."""

    coverage: float  # the set held the class
    single: float  # the set was the class alone
    best: float  # it was the best class


class Score(Struct):
    """A figure is None if there is nothing to measure it on."""

    events: int
    found: int
    median_delay: float | None  # seconds
    typed: int  # the found events that have a type to name
    typed_right: int
    extra_raises: int  # beyond the first in an event
    false_episodes: int
    healthy_asset_months: float
    false_per_asset_month: float | None
    diagnoses: ClassScore | None
    classes: dict[str, ClassScore]
    outcomes: list[Outcome]
    false_alerts: list[Alert]


class _Piece(NamedTuple):
    """From `start` to the next piece's, the latest event that has begun and not ended."""

    start: int
    event: Outcome | None
    settling: bool  # the event has ended, but not its grace


def score(
    truth: Iterable[Truth],
    alerts: Iterable[Alert],
    diagnoses: Iterable[Diagnosis] = (),
    watched: Mapping[str, tuple[datetime, datetime]] | None = None,
    kind: Kind = "drift",
    grace: int = 0,
) -> Score:
    """`watched` gives each asset's first and last watched row; by default its first and last record's time.

    For `grace` microseconds after an event an alert still belongs to it, and diagnoses are not scored.
    """
    truth_of = _by_asset(entry for entry in truth if entry.label != NORMAL or entry.drift_type)
    alerts_of = _by_asset({alert.id: alert for alert in alerts if alert.kind == kind}.values())
    diagnoses_of, watched = _by_asset(diagnoses), watched or {}
    outcomes: list[Outcome] = []
    false_alerts: list[Alert] = []
    shares: dict[str | None, list[list[float]]] = defaultdict(list)
    healthy = 0
    for asset in sorted({*truth_of, *alerts_of, *diagnoses_of, *watched}):
        events = [Outcome(entry) for entry in sorted(truth_of[asset], key=lambda entry: entry.start)]
        pieces = _pieces(events, grace)
        own = sorted(diagnoses_of[asset], key=lambda diagnosis: diagnosis.time)
        times = watched.get(asset) or [
            *(alert.time for alert in alerts_of[asset]),
            *(diagnosis.time for diagnosis in own),
            *(entry.start for entry in truth_of[asset]),
        ]
        first, last = to_micros(min(times)), to_micros(max(times))
        outcomes += events
        false_alerts += _match(sorted(alerts_of[asset], key=lambda alert: alert.time), pieces)
        healthy += sum(length for piece, length in _overlaps(pieces, first, last) if piece.event is None)
        for name, (total, *parts) in _diagnosed_time(own, pieces, last).items():
            shares[name].append([part / total for part in parts])
    by_class = {name: ClassScore(*map(fmean, zip(*rows, strict=True))) for name, rows in shares.items()}
    delays = [outcome.delay for outcome in outcomes if outcome.delay is not None]
    types = [outcome.is_typed_right for outcome in outcomes if outcome.is_typed_right is not None]
    return Score(
        events=len(outcomes),
        found=len(delays),
        median_delay=median(delays) if delays else None,
        typed=len(types),
        typed_right=sum(types),
        extra_raises=sum(max(outcome.raises - 1, 0) for outcome in outcomes),
        false_episodes=len(false_alerts),
        healthy_asset_months=healthy / MONTH,
        false_per_asset_month=len(false_alerts) * MONTH / healthy if healthy else None,
        diagnoses=by_class.get(None),
        classes={name: by_class[name] for name in sorted(filter(None, by_class))},
        outcomes=outcomes,
        false_alerts=false_alerts,
    )


def _by_asset(records: Iterable[T]) -> dict[str, list[T]]:
    groups = defaultdict(list)
    for record in records:
        groups[record.asset].append(record)
    return groups


def _pieces(events: list[Outcome], grace: int) -> list[_Piece]:
    """Cuts all of time at the starts and ends of the events, which are in order of their start."""
    spans = [(to_micros(event.truth.start), to_micros(event.truth.end) + 1, event) for event in events]
    pieces, begun, waiting = [_Piece(-(1 << 62), None, False)], [], spans[::-1]
    for time in sorted({edge for start, stop, _ in spans for edge in (start, stop, stop + grace)}):
        while waiting and waiting[-1][0] <= time:
            begun.append(waiting.pop())
        begun = [span for span in begun if span[1] + grace > time]
        present = [span for span in begun if span[1] > time]
        pieces.append(_Piece(time, (present or begun)[-1][2] if begun else None, bool(begun and not present)))
    return pieces


def _piece_at(pieces: list[_Piece], time: int) -> int:
    return bisect_right(pieces, time, key=lambda piece: piece.start) - 1


def _overlaps(pieces: list[_Piece], start: int, stop: int) -> Iterable[tuple[_Piece, int]]:
    index = _piece_at(pieces, start)
    while start < stop:
        end = min(pieces[index + 1].start, stop) if index + 1 < len(pieces) else stop
        yield pieces[index], end - start
        start, index = end, index + 1


def _match(alerts: list[Alert], pieces: list[_Piece]) -> list[Alert]:
    """Fills in the events' outcomes, and gives the raises that belong to none."""
    false_alerts = []
    for alert in alerts:
        _, event, settling = pieces[_piece_at(pieces, to_micros(alert.time))]
        if event is None:
            false_alerts += [alert] * (alert.state == "raised")
            continue
        if alert.state != "cleared" and event.delay is None:
            event.delay = (to_micros(alert.time) - to_micros(event.truth.start)) / SECOND
        if alert.state != "cleared" and not (settling and event.drift_type):
            event.drift_type = alert.drift_type or event.drift_type
        event.raises += alert.state == "raised"
    return false_alerts


def _diagnosed_time(
    diagnoses: list[Diagnosis], pieces: list[_Piece], last: int
) -> dict[str | None, list[int]]:
    """For each true class and for all (None): the time in it, and the parts that `ClassScore` names.

    A diagnosis stands until the next one. A model without a healthy class is scored in events only.
    """
    sums: dict[str | None, list[int]] = defaultdict(lambda: [0, 0, 0, 0])
    starts = [to_micros(diagnosis.time) for diagnosis in diagnoses]
    for diagnosis, start, stop in zip(diagnoses, starts, [*starts[1:], last + 1], strict=False):
        healthy = NORMAL if NORMAL in diagnosis.p_values else None
        for piece, length in _overlaps(pieces, start, stop):
            name = piece.event.truth.label if piece.event else healthy
            if name and not piece.settling:
                hits = True, name in diagnosis.classes, diagnosis.classes == [name], diagnosis.label == name
                for key in (name, None):
                    sums[key] = [total + length * hit for total, hit in zip(sums[key], hits, strict=True)]
    return sums
