"""The audit of each tag behind `inspect`, in memory that does not grow with the number of rows."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from driftwarden.schemas.records import Samples, Waveform
from driftwarden.schemas.times import SECOND, Duration, iso
from driftwarden.stages.sensors.markers import ABSURD, NO_DATA, RISES_PER_RESET, SUSPECT

_GAP = 10  # times the usual step
_NOTABLE = 0.05  # share of the time or of the values
_MARKERS = NO_DATA + SUSPECT
_FAR = np.iinfo(np.int64).max

_TALLY = np.dtype(
    [(name, np.int64) for name in ("count", "bad", "first", "last", "step", "gap", "in_gaps", "repeats")]
    + [(name, np.int64) for name in ("rises", "falls")]
    + [("latest", float), ("total", float)]
    # The least value, how often it came, and the next above it; then the same for the negated values.
    + [("extreme", float, 2), ("at_extreme", np.int64, 2), ("inner", float, 2)]
)


class TagAudit(Struct):
    """Times and values are those of the good values. The steps are in seconds."""

    asset: str
    tag: str
    count: int
    min: float | None = None
    max: float | None = None
    first: str | None = None
    last: str | None = None
    mean: float | None = None
    bad: int = 0
    repeated_times: int = 0
    usual_step: float | None = None
    longest_step: float | None = None
    no_data: list[float] = []  # values that look like a marker for no data
    findings: dict[str, str] = {}  # a sentence for dead, constant, counter, gappy, bad, no_data, repeats


class Audit:
    """Takes each asset's records in time order."""

    def __init__(self) -> None:
        self._places: dict[str, dict[str, int]] = {}
        self._tallies = np.zeros(0, _TALLY)
        self._size = 0
        self._spans: dict[str, tuple[int, int]] = {}

    def add(self, record: Samples | Waveform, no_data: Sequence[float] = ()) -> None:
        if isinstance(record, Waveform):
            times = record.start + (np.arange(len(record.samples)) * (SECOND / record.rate)).round()
            values = record.samples.astype(float).reshape(-1, 1)
            record = Samples(record.asset, (record.channel,), times.astype(np.int64), values)
        if not len(record.times):
            return
        first, last = self._spans.get(record.asset, (_FAR, -_FAR))
        self._spans[record.asset] = min(first, int(record.times[0])), max(last, int(record.times[-1]))
        places = self._find(record.asset, record.tags)
        values = record.values
        if no_data:
            values = np.where(np.isin(values, no_data), np.inf, values)
        if record.columns is None:
            self._tally(places, record.times, values)
            return
        order = np.argsort(record.columns, kind="stable")
        ends = np.cumsum(np.bincount(record.columns))
        for column, rows in enumerate(np.split(order, ends[:-1])):
            if len(rows):
                self._tally(places[column : column + 1], record.times[rows], values[rows])

    def _find(self, asset: str, tags: tuple[str, ...]) -> np.ndarray:
        places = self._places.setdefault(asset, {})
        for tag in tags:
            if places.setdefault(tag, self._size) == self._size:
                self._size += 1
        if self._size > len(self._tallies):
            more = np.zeros(self._size, _TALLY)
            more["extreme"] = more["inner"] = np.inf
            more["latest"] = np.nan
            self._tallies = np.concatenate([self._tallies, more])
        return np.array([places[tag] for tag in tags])

    def _tally(self, places: np.ndarray, times: np.ndarray, values: np.ndarray) -> None:
        tally, values = self._tallies[places], np.ascontiguousarray(values.T)
        good = np.isfinite(values)
        counts = good.sum(axis=1)
        tally["bad"] += np.isinf(values).sum(axis=1)
        # The good values of all tags in one line, tag after tag.
        some = counts > 0
        own, ends = tally[some], np.cumsum(counts[some])
        starts, counts = ends - counts[some], counts[some]
        if len(own):
            kept, at = values[good], np.broadcast_to(times, values.shape)[good]
            _note_times(own, at, starts, counts)
            _note_values(own, kept, starts, counts)
            own["count"] += counts
            tally[some] = own
        self._tallies[places] = tally

    def results(self) -> Iterator[TagAudit]:
        for asset, places in self._places.items():
            first, last = self._spans[asset]
            for tag, place in places.items():
                tally = dict(zip(_TALLY.names or (), self._tallies[place].item(), strict=True))
                yield _result(asset, tag, tally, last - first)


def _note_times(own: np.ndarray, times: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> None:
    new = own["count"] == 0
    own["first"][new] = times[starts[new]]
    steps = np.diff(times, prepend=0)
    steps[starts] = np.where(new, -1, times[starts] - own["last"])
    for at in np.flatnonzero((own["step"] == 0) | (own["count"] < 100)):
        early = np.sort(steps[starts[at] : starts[at] + min(counts[at], 1000)])
        if len(early := early[early > 0]):
            own["step"][at] = early[len(early) // 2]
    own["gap"] = np.maximum(own["gap"], np.maximum.reduceat(steps, starts))
    own["in_gaps"] += np.add.reduceat(steps * (steps > np.repeat(_GAP * own["step"], counts)), starts)
    own["repeats"] += np.add.reduceat(steps == 0, starts, dtype=np.int64)
    own["last"] = times[starts + counts - 1]


@np.errstate(over="ignore", invalid="ignore")
def _note_values(own: np.ndarray, values: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> None:
    changes = np.diff(values, prepend=0)
    changes[starts] = values[starts] - own["latest"]
    own["rises"] += np.add.reduceat(changes > 0, starts, dtype=np.int64)
    own["falls"] += np.add.reduceat(changes < 0, starts, dtype=np.int64)
    own["total"] += np.add.reduceat(values, starts)
    own["latest"] = values[starts + counts - 1]
    for side, signed in enumerate((values, -values)):
        before = own["extreme"][:, side].copy()
        least = np.minimum(before, np.minimum.reduceat(signed, starts))
        at_least = signed == np.repeat(least, counts)
        inner = np.minimum.reduceat(np.where(at_least, np.inf, signed), starts)
        own["inner"][:, side] = np.minimum(inner, np.where(before > least, before, own["inner"][:, side]))
        own["at_extreme"][:, side] *= before == least
        own["at_extreme"][:, side] += np.add.reduceat(at_least, starts, dtype=np.int64)
        own["extreme"][:, side] = least


def _markers(tally: dict) -> dict[float, int]:
    """The least or greatest value, if it is a round one that stands well apart from all others."""
    extremes = [float(tally["extreme"][0]), -float(tally["extreme"][1])]
    inner = [float(tally["inner"][0]), -float(tally["inner"][1])]
    found = {}
    for side, value in enumerate(extremes):
        apart, count = abs(inner[side] - value), int(tally["at_extreme"][side])
        others = max(0, extremes[1] - inner[0] if side == 0 else inner[1] - extremes[0])
        others = others if extremes[1 - side] not in _MARKERS else max(0, inner[1] - inner[0])
        well_known = value in _MARKERS or abs(value) >= ABSURD
        repeated = value != 0 and value.is_integer() and count >= 3 and others > 0
        lone_negative = value <= -99 and inner[side] >= 0
        if (well_known and apart > others / 2) or (repeated and (apart > 2 * others or lone_negative)):
            found[value] = count
    return found


def _result(asset: str, tag: str, tally: dict, span: int) -> TagAudit:
    count, bad, step, gap = (tally[name] for name in ("count", "bad", "step", "gap"))
    audit = TagAudit(asset, tag, count, bad=bad, repeated_times=tally["repeats"])
    findings = audit.findings
    if not count:
        findings["dead"] = f"dead: all {bad:,} values are bad" if bad else "dead: it has no values"
        return audit
    mean, markers = tally["total"] / count, _markers(tally)
    audit.min, audit.max = float(tally["extreme"][0]), -float(tally["extreme"][1])
    audit.first, audit.last = iso(tally["first"]), iso(tally["last"])
    audit.usual_step, audit.longest_step = step / SECOND or None, gap / SECOND or None
    audit.mean, audit.no_data = mean if np.isfinite(mean) else None, list(markers)
    absent = span - (tally["last"] - tally["first"])
    without = tally["in_gaps"] + (absent if absent > _GAP * step else 0)
    if audit.min == audit.max and count > 1:
        findings["constant"] = "constant"
    if tally["rises"] >= 20 and tally["falls"] * RISES_PER_RESET <= tally["rises"]:
        findings["counter"] = "a counter: it only rises" + (", but for resets" if tally["falls"] else "")
    if without > _NOTABLE * span:
        longest = f" (longest gap {Duration(gap)})" if gap > _GAP * step else ""
        findings["gappy"] = f"gappy: no values {without / span:.0%} of the time{longest}"
    if bad > _NOTABLE * (bad + count):
        findings["bad"] = f"{bad / (bad + count):.0%} bad"
    if markers:
        listed = " and ".join(f"{value:g} ({times:,} times)" for value, times in markers.items())
        findings["no_data"] = f"{listed} may mean no data"
    if tally["repeats"] > _NOTABLE * count:
        findings["repeats"] = f"{tally['repeats'] / count:.0%} of the times are repeats"
    return audit
