"""Label files, such as lists of work orders, and ground truth."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from driftwarden.connectors.files import names
from driftwarden.connectors.files.clock import Clock, kind_of
from driftwarden.connectors.files.dates import NO_TIME
from driftwarden.connectors.files.formats import open_table
from driftwarden.connectors.files.header import Header, Rows, distinct_names
from driftwarden.connectors.files.settings import FileSettings
from driftwarden.connectors.files.table import naming, reject, text_of
from driftwarden.connectors.files.typed_lines import read_typed_lines
from driftwarden.errors import UserError
from driftwarden.schemas.inputs import label_id
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import NORMAL, Label
from driftwarden.schemas.times import DAY, UNDATED, to_datetime
from driftwarden.schemas.truth import Truth
from driftwarden.stages.wording import describe_reject

_LABEL = [*names.LABEL, "failuremode", "faultcode", "failurecode", "condition", "problem", "cause"]
_ID = names.words(
    "id labelid workorder workorderid workorderno workordernumber wo wonumber order orderid ticket"
)
_FILE = names.words("file filename path recording")
_MORE_ASSET = names.words("pump motor unit functionallocation location tag")
_YES = re.compile(r"(?i)1|x|y|yes|true|withdrawn|\d.{5,}")  # or the date of withdrawal
_GONE = re.compile(r"(?i)withdrawn?|cancell?ed|deleted?|void")
_WITHDRAWN = dict.fromkeys(names.words("withdrawn withdraw withdrawal cancelled canceled deleted"), _YES)
_WITHDRAWN |= {"status": _GONE, "action": _GONE}
_TIMES = {
    "start": re.compile(r"(actual|fault|failure|event|date|time)?(start|begin|onset|from|since)"),
    "end": re.compile(r"(actual|fault|failure|event|date|time)?(end|finish|stop|until|to$|totime|todate)"),
    "reported": re.compile(r"(date|time)?(report|logged|entered|created)"),
}
_FOREVER = 200 * 365 * DAY


def read_labels(path: Path, settings: FileSettings) -> list[Label | Reject]:
    """Labels are in the file's order. A label's `asset` is "" if the file names none."""
    path = Path(path)
    wanted = _preferring(settings.label_column, _LABEL)
    with naming(path):
        chunks = list(open_table(path, settings, lambda rows: _find_header(rows, wanted)).chunks())
        rejects = [other for chunk in chunks for other in chunk.others if isinstance(other, Reject)]
        frames = [pl.DataFrame(list(map(text_of, chunk.frame))) for chunk in chunks if chunk.frame.height]
        if not frames:
            return [*rejects]
        frame, lines = pl.concat(frames, how="diagonal"), np.concatenate([chunk.lines for chunk in chunks])
        return [*rejects, *_labels(path, frame, lines, wanted, settings)]


def _find_header(rows: Rows, wanted: list[str]) -> Header:
    for line, row in enumerate(rows):
        cells = [names.clean(cell) for cell in row]
        keyed = names.find(cells, [*names.ASSET, *_MORE_ASSET, *_FILE, *_ID])
        if (keyed or any(_time_columns(cells).values())) and names.find(filter(None, cells), wanted):
            return Header(distinct_names(cells, len(cells)), line, line + 1, len(cells), ragged=True)
    raise UserError("a label file needs a header with `label`, and with `asset` or `start` and `end`")


def _time_columns(columns: list[str]) -> dict[str, list[str]]:
    keys = [(name, names.key(name)) for name in columns if not names.key(name).endswith("by")]
    return {role: [name for name, key in keys if pattern.match(key)] for role, pattern in _TIMES.items()}


def _times(frame: pl.DataFrame, settings: FileSettings) -> tuple[np.ndarray, np.ndarray]:
    """Start, end and reported x rows: the times, and whether the cell had anything in it."""
    roles, parts = _time_columns(frame.columns), []
    for role, columns in roles.items():
        kinds = {name: kind_of(frame[name]) for name in columns if frame[name].count()}
        clocks = [name for name, kind in kinds.items() if kind == "clock"]
        dated = [name for name, kind in kinds.items() if kind not in ("clock", "elapsed", None)]
        if kinds and not dated and not settings.time_format and role != "reported":
            name = next(iter(kinds))
            raise UserError(
                f"{frame[name].drop_nulls()[0]!r} in column {name!r} is not a date: give --time-format"
            )
        chosen = [*(dated or (list(kinds) if settings.time_format else []))[:1], *clocks[: bool(dated)]]
        joined = (
            pl.concat_str(chosen, separator=" ", ignore_nulls=True) if chosen else pl.repeat("", frame.height)
        )
        parts.append(text_of(frame.select(joined.alias("time")).to_series()))
    if not roles["start"] or not roles["end"]:
        # A start under a name that is not known would otherwise label all of the past.
        known = {*roles["start"], *roles["end"], *roles["reported"], *names.find(frame.columns, _WITHDRAWN)}
        for name in frame.columns:
            if name not in known and kind_of(frame[name]) == "date":
                raise UserError(
                    f"column {name!r} holds dates: call the columns `start`, `end` and `reported`"
                )
    cells = pl.concat(parts)
    written = cells.is_not_null().to_numpy()
    times = np.full(len(cells), NO_TIME)
    if written.any():
        is_end = np.arange(len(cells)) // frame.height == 1
        bare_end = is_end & ~cells.str.contains(":").fill_null(True).to_numpy()
        stacked = cells.drop_nulls().to_frame()
        clock = Clock(["time"], stacked, (), settings)
        times[written] = clock.read(stacked, np.arange(stacked.height), bare_end[written])
    return times.reshape(3, -1), written.reshape(3, -1)


def _cells(frame: pl.DataFrame, known: list[str]) -> list[str]:
    """Those of the column with the first of these names, or empty ones."""
    found = names.find(frame.columns, known)
    return [names.clean(cell or "") for cell in frame[found[0]]] if found else [""] * frame.height


def _assets(frame: pl.DataFrame, settings: FileSettings) -> list[str]:
    assets = _cells(frame, _preferring(settings.asset_column, names.ASSET + _MORE_ASSET))
    if any(assets):
        return assets
    files = _cells(frame, _FILE)
    stems = names.asset_names([Path(file.replace("\\", "/") or "-") for file in files])
    return [stem if file else "" for file, stem in zip(files, stems, strict=True)]


def _preferring(column: str | None, known: list[str]) -> list[str]:
    return [names.key(column), *known] if column else known


def _labels(
    path: Path, frame: pl.DataFrame, lines: np.ndarray, wanted: list[str], settings: FileSettings
) -> Iterator[Label | Reject]:
    if not (columns := names.find(frame.columns, wanted)):
        raise UserError(f"there is no `label`, only {', '.join(frame.columns[:20])}")
    classes, assets = names.Classes(columns[0]), _assets(frame, settings)
    rows_of, ids, cells = Counter(assets), _cells(frame, _ID), _cells(frame, wanted)
    marks = [(words, _cells(frame, [name])) for name, words in _WITHDRAWN.items()]
    times, written = _times(frame, settings)
    lost, has_times, seen = written & (times == NO_TIME), written[:2].any(), set()
    for row, asset in enumerate(assets):
        excerpt = ", ".join(cell or "" for cell in frame.row(row))
        if not excerpt.strip(", ") or cells[row] == columns[0]:
            continue
        start, end, reported = (None if time == NO_TIME else int(time) for time in times[:, row])
        id, label = ids[row] or label_id(asset, start, end), classes(cells[row])
        withdrawn = any(words.fullmatch(own[row]) for words, own in marks)
        withdrawn = withdrawn or label.lower() == "withdrawn" or (not label and (asset, id) in seen)
        if lost[:, row].any():
            problem = f"the {list(_TIMES)[lost[:, row].argmax()]} time cannot be read"
        elif start is not None and end is not None and end < start:
            problem = "the label ends before it starts"
        elif not label and not withdrawn:
            problem = "the row has no label"
        elif not asset and len(rows_of) > 1:
            problem = "the row names no asset"
        elif has_times and start is None and end is None and not withdrawn and rows_of[asset] > 1:
            problem = "the row has no start and no end"  # and it cannot mean the whole of a recording
        else:
            seen.add((asset, id))
            yield Label(asset, id, None if withdrawn else label, start, end, reported=reported)
            continue
        yield reject(path, lines[row], problem, excerpt)


def read_truth(path: Path, settings: FileSettings | None = None) -> list[Truth]:
    """From a truth file, or the faults that stand at the end of a label file."""
    path = Path(path)
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        data = path.read_bytes()
        if b'"drift_type"' in data or b'"label"' not in data:
            return read_typed_lines(path, Truth)
    standing = {}
    for record in read_labels(path, settings or FileSettings()):
        if isinstance(record, Reject):
            raise UserError(describe_reject(record))
        standing[record.asset, record.id] = record
    truths = []
    for label in standing.values():
        if label.label not in (None, NORMAL):
            end = _FOREVER if label.end is None else label.end
            start = min(UNDATED, end) if label.start is None else label.start
            truths.append(Truth(label.asset, to_datetime(start), to_datetime(end), label=label.label))
    return truths
