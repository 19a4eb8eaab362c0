"""For `inspect`: input records as lines."""

from collections.abc import Iterable, Iterator

import numpy as np

from driftwarden.cli.lines import describe
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Command, Label, Record, Samples, Waveform
from driftwarden.schemas.times import iso

_SHOWN_VALUES = 8
_SHOWN_ROWS = 1000


def record_lines(records: Iterable[Record]) -> Iterator[str]:
    for record in records:
        if isinstance(record, Reject):
            yield f"  {describe(record)}"
        elif isinstance(record, Samples):
            yield from _rows(record)
        elif isinstance(record, Waveform):
            size = f"{len(record.samples):,} samples at {record.rate:g} Hz"
            yield f"  {iso(record.start)}  {record.asset}  {record.channel}: {size}"
        elif isinstance(record, Command):
            yield f"  {iso(record.time)}  {record.asset}  {record.action}"
        elif isinstance(record, Label):
            ends = (("from", record.start), ("to", record.end), ("reported", record.reported))
            when = " ".join(f"{word} {iso(time)}" for word, time in ends if time is not None)
            what = f"{record.asset or 'any asset'}  {record.label or 'withdrawn'}"
            yield f"  {record.id}  {what}  {when}".rstrip()


def _rows(samples: Samples) -> Iterator[str]:
    for row in range(min(len(samples.times), _SHOWN_ROWS)):
        tags = samples.tags if samples.columns is None else [samples.tags[samples.columns[row]]]
        sent = [
            (tag, value) for tag, value in zip(tags, samples.values[row], strict=True) if not np.isnan(value)
        ]
        cells = [
            f"{tag}={'bad' if np.isinf(value) else f'{value:.6g}'}" for tag, value in sent[:_SHOWN_VALUES]
        ]
        cells += [f"and {len(sent) - len(cells)} more"] if len(sent) > len(cells) else []
        cells += [f"[{samples.labels[row]}]"] if samples.labels and samples.labels[row] else []
        yield f"  {iso(samples.times[row])}  {samples.asset}  {' '.join(cells)}"
    if len(samples.times) > _SHOWN_ROWS:
        yield f"  ... and {len(samples.times) - _SHOWN_ROWS:,} more rows of {samples.asset}"
