"""Reduces the chunks of one table to numbers, and says which lines cannot be used."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
import polars as pl

from driftwarden.connectors.files import names
from driftwarden.connectors.files.clock import Clock
from driftwarden.connectors.files.dates import NO_TIME
from driftwarden.connectors.files.layout import LayoutFinder
from driftwarden.connectors.files.numbers import Numbers
from driftwarden.connectors.files.quality import Quality
from driftwarden.connectors.files.settings import FileSettings
from driftwarden.connectors.files.spool import Block
from driftwarden.connectors.files.table import Chunk, Codes, Table, reject, reject_rows, text_of
from driftwarden.errors import UserError
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import BAD
from driftwarden.schemas.times import DAY

_MOST_SERIES = 1_000_000
_WILD = 365 * DAY
_SUMMARY = r"(?i)^(totals?|sum|summe|average|avg|mean|min(imum)?|max(imum)?)\W*$"
_NAMED, _NAMELESS, _LOGGERS_OWN = range(3)


class RowReader:
    """A series is an asset, or in a long table one of its tags. It is known here only by its number."""

    def __init__(self, table: Table, first: pl.DataFrame, settings: FileSettings) -> None:
        self._path, self._zone = table.path, settings.zone
        self.layout = layout = LayoutFinder(first, settings).find()
        self.numbers = Numbers(settings.decimal)
        self.series, self.labels = Codes(), Codes()
        self.used = np.zeros(0, bool)  # of each series: it has rows
        self.numeric = np.zeros(0, bool)  # of each series of a long table: it has numbers
        self.worded = np.zeros(0, bool)  # ... and it has prose
        self.columns: dict[str, int] = {}  # of a wide table so far, each with its count of numbers
        self.prose = Counter[str]()
        self._standing: list[int] = []  # of each series: _NAMED and so on
        again = (self._complete(chunk.frame) for chunk in table.chunks() if chunk.frame.height)
        self.clock = Clock(layout.time, first, again, settings, layout.milliseconds)
        self.qualities = {name: Quality(first[name], settings.good_quality) for name in layout.quality}

    def read(self, chunk: Chunk) -> tuple[Block | None, list[Reject]]:
        chunk, rejects = chunk._replace(frame=self._complete(chunk.frame)), list[Reject]()
        if not self.layout.time:  # here a line that is no data would otherwise pass for a row
            lead = text_of(chunk.frame.to_series())
            summaries = lead.str.contains(_SUMMARY).fill_null(False).to_numpy()
            rejects += reject_rows(self._path, chunk, np.flatnonzero(summaries), "the row is a summary")
            odd = (lead.is_null() | (lead == lead.name) | lead.str.starts_with("#")).arg_true()
            chunk = _rows_of(chunk, ~(summaries | _no_data(chunk, odd)))
        series = self._number_series(chunk.frame)
        times = self.clock.read(chunk.frame, series)
        keep, wild = times != NO_TIME, _wild(times, series)
        if any(self._standing):
            keep &= np.array(self._standing)[series] == _NAMED
        if len(wild) or not keep.all():
            faulty = ~keep & (np.array(self._standing)[series] != _LOGGERS_OWN)
            faulty &= ~_no_data(chunk, np.flatnonzero(faulty))
            skipped = f", or does not exist in {self._zone}" if self._zone else ""
            for rows, reason in (
                (np.flatnonzero(faulty & (times == NO_TIME)), f"the time cannot be read{skipped}"),
                (np.flatnonzero(faulty & (times != NO_TIME)), "the row names no asset or tag"),
                (wild, "the time is more than a year from those before and after it"),
            ):
                rejects += reject_rows(self._path, chunk, rows, reason)
            keep[wild] = False
            chunk, times, series = _rows_of(chunk, keep), times[keep], series[keep]
        if not len(times):
            return None, rejects
        if not self.used.all():
            self.used[series] = True
        label = self.layout.label
        labels = self.labels(chunk.frame[[label]]) if label else np.zeros((len(times), 0), np.int32)
        return Block(times, series, labels, self._values(chunk, series, rejects)), rejects

    def _complete(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Records need not all have the same keys."""
        missing = {*self.layout.taken, *self.columns} - set(frame.columns)
        return (
            frame.with_columns(pl.lit(None, pl.String).alias(name) for name in missing) if missing else frame
        )

    def _number_series(self, frame: pl.DataFrame) -> np.ndarray:
        layout = self.layout
        if layout.keys:
            series = self.series(frame[layout.keys])
        else:
            series, self.series.cells = np.zeros(frame.height, np.int32), [()]
        if len(self.series.cells) > _MOST_SERIES:
            raise UserError(f"{' and '.join(layout.keys)} name more than {_MOST_SERIES:,} assets or tags")
        new = self.series.cells[len(self._standing) :]
        for cells in new:
            no_asset = layout.asset and not names.clean(cells[0])
            nameless = no_asset or (layout.tag and not names.clean(cells[-1]))
            marker = layout.tag and cells[-1].startswith("$RT_")  # WinCC's notes of starts and stops
            self._standing.append(_LOGGERS_OWN if marker else _NAMELESS if nameless else _NAMED)
        if new:
            flags = self.used, self.numeric, self.worded
            self.used, self.numeric, self.worded = (np.pad(own, (0, len(new))) for own in flags)
        return series

    def _values(self, chunk: Chunk, series: np.ndarray, rejects: list[Reject]) -> np.ndarray:
        layout, frame = self.layout, chunk.frame
        if layout.tag:
            cells = frame[layout.value].select(pl.coalesce(pl.all()))
        else:
            new = (name for name in frame.columns if name not in layout.taken and name not in self.columns)
            self.columns |= dict.fromkeys(new, 0)
            by_name = frame.to_dict()
            cells = pl.DataFrame([by_name[name] for name in self.columns])
        if not cells.width:
            raise UserError("no column holds values")
        values, prose, damaged = self.numbers.read(cells)
        if layout.tag:
            if not self.numeric.all():
                self.numeric[series[np.isfinite(values[:, 0])]] = True
            self.worded[series[prose[:, 0]]] = True
            damaged = damaged[self.numeric[series[damaged[:, 0]]]]
        else:
            words = np.bincount(prose[:, 1], minlength=cells.width).tolist()
            for column, worded in zip(cells.get_columns(), words, strict=True):
                self.prose[column.name] += worded
                self.columns[column.name] += column.count() - worded
            numeric = np.array([count > self.prose[name] for name, count in self.columns.items()])
            damaged = damaged[numeric[damaged[:, 1]]]
        for row, at in damaged.tolist():
            reason = (
                f"{cells.columns[at]!r} is not a number here, and counts as bad; the rest of the line is used"
            )
            rejects.append(reject(self._path, chunk.lines[row], reason, cells[row, at]))
        for name, judged in layout.quality.items():
            bad = self.qualities[name].bad(frame[name])
            if judged is None:
                values[bad] = BAD
            elif judged in cells.columns:
                values[bad, cells.columns.index(judged)] = BAD
        return values


def _rows_of(chunk: Chunk, keep: np.ndarray) -> Chunk:
    return chunk if keep.all() else chunk._replace(frame=chunk.frame.filter(keep), lines=chunk.lines[keep])


def _no_data(chunk: Chunk, rows: Iterable[int]) -> np.ndarray:
    """Marks those of the rows that are empty, a comment, or the header again."""
    frame, skip = chunk.frame, np.zeros(chunk.frame.height, bool)
    header = {at: name for at, name in enumerate(frame.columns) if not names.unnamed(name)}
    for row in rows:
        cells = ["" if cell is None else names.clean(str(cell)) for cell in frame.row(row)]
        is_header = len(set(cells).intersection(header.values())) * 2 >= max(1, len(header))
        if is_header and not all(cells[at].lstrip("# ") in name for at, name in header.items()):
            raise UserError(
                f"line {chunk.lines[row]} begins a table with other columns: split the file there"
            )
        skip[row] = is_header or not any(cells) or bool(re.match(r"#(?![A-Z/0]+[!?]?$|#+$)", cells[0]))
    return skip


def _wild(times: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Single rows far from their two neighbours, as when a clock is reset. Sorted, they would come first."""
    if len(times) < 3 or int(times.max()) - int(times.min()) <= _WILD:
        return np.zeros(0, int)
    rows = np.flatnonzero(times != NO_TIME)
    rows = rows[np.argsort(series[rows], kind="stable")]
    own, same = times[rows], np.diff(series[rows]) == 0
    leaps = same & (abs(np.diff(own)) > _WILD)
    if leaps.sum() > max(2, len(rows) // 20):  # in a shuffled file, leaps are no sign of anything
        return np.zeros(0, int)
    return np.sort(rows[1:-1][leaps[:-1] & leaps[1:] & (abs(own[2:] - own[:-2]) < 7 * DAY)])
