"""The records that enter the pipeline and pass between its stages. `outputs` has those that leave it.

Times are microseconds since 1970 in UTC.
"""

from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Struct

from driftwarden.schemas.outputs import Alert, Diagnosis, Reject, Status
from driftwarden.schemas.stored import Array, require, stored
from driftwarden.schemas.times import Span

NORMAL = "normal"
"""The label of a healthy machine."""

BAD = np.inf
"""In `Samples`, a value reported with bad quality. NaN is a value that was not sent."""

FLEET = "*"
"""The asset of records about many assets at once. No real asset may have this name."""


class Origin(NamedTuple):
    """The input message that a record came from, so that a later stage can reject it by name."""

    topic: str
    partition: int
    offset: int


@stored()
class Samples(Struct, eq=False):
    """Updates of one asset's tags, as they arrived.

    Wide: `values` is rows x tags. Long: `values` is rows x 1, and `columns` gives each row's tag.
    """

    asset: str
    tags: tuple[str, ...]
    times: Annotated[np.ndarray, Array(np.int64, "rows")]
    values: Annotated[np.ndarray, Array(np.float64, "rows", None)]
    columns: Annotated[np.ndarray | None, Array(np.int32, "rows")] = None  # indices into `tags`
    labels: list[str] | None = None  # each row's class, or "" where it has none
    replay: bool = False  # recorded or simulated, not from the live plant
    origin: Origin | None = None

    def check(self) -> None:
        columns, tags = self.columns, len(self.tags)
        require(self.values.shape[1] == (tags if columns is None else 1), "the values do not match the tags")
        require(columns is None or ((columns >= 0) & (columns < tags)).all(), "an update has no tag")


class Waveform(Struct, eq=False):
    """A stretch of one vibration channel."""

    asset: str
    start: int
    rate: float  # samples per second
    samples: np.ndarray  # float32
    channel: str = "vibration"
    rpm: float | None = None
    label: str = ""
    replay: bool = False
    origin: Origin | None = None


class Label(Struct):
    """What an asset's state really was from `start` to `end`, both included. None leaves that side open.

    A later label with the same `id` (a work order, say) amends this one, or with None for `label`
    withdraws it.
    """

    asset: str
    id: str
    label: str | None
    start: int | None = None
    end: int | None = None
    reported: int | None = None  # in a recording: the label is not used before the data reaches this time
    origin: Origin | None = None


class Command(Struct):
    asset: str
    action: Literal["accept", "undo_accept", "forget_regions", "shelve", "unshelve"]
    time: int  # when it was given, by the wall clock
    duration: int | None = None  # of a shelving
    by: str = ""
    note: str = ""
    origin: Origin | None = None


class Tick(Struct):
    """The wall clock, written into the log every few seconds. Files have no ticks.

    All that had reached the `sources` ("topic/partition") by `time` is in the log before the tick.
    """

    time: int
    sources: tuple[str, ...]
    waits: dict[str, str] = {}  # the inputs that have long made no progress, with the cause


class Rows(Struct, eq=False):
    """Consecutive assembled rows of one asset, in time order. NaN is a masked value."""

    asset: str
    tags: tuple[str, ...]
    times: np.ndarray  # int64
    values: np.ndarray  # float64, rows x tags
    after_gap: bool = False  # the first row does not follow the asset's previous one
    labels: list[str] | None = None  # as in `Samples`; a row is predicted before its label is used
    scores: np.ndarray | None = None  # the detectors', for a run's file. They are not sent through Kafka


class Labelled(Struct, eq=False):
    """A label with the kept rows that it covers. It replaces all that was sent under its `id` before.

    The stretches are in time order. A withdrawn label has None for `label`, and no stretches.
    """

    asset: str
    id: str
    label: str | None
    stretches: list[Rows]


Phase = Literal["learning", "watching", "unwatched", "off"]


class Summary(Struct):
    """What the drift stage knows of an asset beyond its episodes, sent on change and on heartbeats."""

    asset: str
    time: int  # of the last row
    phase: Phase
    notes: list[str] = []  # while learning or unwatched, the first says how far it has come, or why
    replay: bool = False
    rows: int = 0
    dropped: dict[str, int] = {}  # updates that were not used, by reason
    masked: tuple[str, ...] = ()
    accuracy: float | None = None  # the forest's, for an asset with labels
    watched_since: int | None = None
    score: float | None = None  # of the last row
    healthy_ranges: list[Span] = []


class Silence(Struct):
    """A silence alert on its way to the one partition that folds many of them into an outage."""

    alert: Alert
    replay: bool = False
    asset: str = FLEET


Input = Samples | Waveform | Label | Command
Output = Alert | Diagnosis | Status | Reject
Record = Input | Output | Tick | Rows | Labelled | Summary | Silence


class Batch(Struct, eq=False):
    """One Kafka message between two stages: the records for one partition, of any number of assets.

    Positions let the next stage drop what is sent again after a crash, however it is cut. There is one
    array for each record: a position per row for `Samples`, and a single one for any other record. A
    batch holds everything for its partition from its source up to its highest position. A batch of
    ticks has no source and no positions.
    """

    source: str  # the "topic/partition" that the sender read
    records: list[Record]
    positions: list[np.ndarray]  # int64; from ingest, these are the input offsets


def reject(record: Input, reason: str) -> Reject:
    topic, partition, offset = record.origin or (None, None, None)
    return Reject(reason, topic, partition, offset, record.asset)
