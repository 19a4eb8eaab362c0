"""The records that leave the pipeline. Their fields, in this order, are the JSON on the output topics."""

import hashlib
from datetime import datetime
from typing import Literal

from msgspec import Struct

Kind = Literal["drift", "model_drift", "fault", "sensor", "silence"]
Step = Literal["raised", "updated", "cleared"]
DriftType = Literal["abrupt", "incremental", "recurrent"]
Verdict = Literal["single", "ambiguous", "unfamiliar", "uncalibrated"]
Health = Literal[
    "learning", "unwatched", "healthy", "off", "drift", "model_drift", "fault", "sensor", "silent"
]


def stable_id(*parts: object) -> str:
    """The same for the same parts, in any run."""
    return hashlib.blake2b("\0".join(map(str, parts)).encode(), digest_size=10).hexdigest()


class TagChange(Struct):
    """A tag involved in an episode, in the plant's units."""

    name: str
    baseline: float | None
    value: float | None
    direction: Literal["up", "down", "unsteady", "frozen", "missing", "bad"]


class Alert(Struct):
    id: str
    episode: str
    asset: str
    time: datetime
    onset: datetime
    kind: Kind
    state: Step
    drift_type: DriftType | None
    severity: int  # 1 to 1000, as in OPC UA
    message: str
    tags: list[TagChange] = []
    reason: str | None = None  # of a clear, such as "returned" or "accepted"
    last_seen: datetime | None = None  # when a recurrent drift's concept was last present
    fault: str | None = None  # the class of a fault episode
    assets: list[str] = []  # those of an outage, whose own asset is "*"
    score: float | None = None  # of a drift, at this row: 1 is the limit
    late: bool = False  # found in a backlog: it says nothing of the present


class Diagnosis(Struct):
    id: str
    asset: str
    time: datetime
    label: str  # the best class
    classes: list[str]  # the prediction set
    p_values: dict[str, float]
    confidence: float
    credibility: float
    status: Verdict


class TimeRange(Struct):
    """Both ends are included."""

    start: datetime
    end: datetime


class Status(Struct):
    asset: str
    time: datetime  # of the asset's last row
    state: Health
    severity: int
    message: str
    fault: str | None = None  # the likely fault
    heartbeat: datetime | None = None  # the worker's wall clock; None in a file run
    replay: bool = False
    shelved_until: datetime | None = None
    open_episodes: list[Kind] = []
    rows: int = 0
    dropped: dict[str, int] = {}
    masked: list[str] = []
    accuracy: float | None = None  # the forest's running accuracy
    coverage: float | None = None  # how often the issued sets held the class that a label gave later
    labelled_episodes: int = 0  # the number behind `coverage`
    notes: list[str] = []
    watched_since: datetime | None = None  # when the baseline ended
    score: float | None = None  # the last row's largest deviation over its limit
    healthy_ranges: list[TimeRange] = []  # the asset's own rows that its baseline was fitted to


class Reject(Struct):
    """Input that could not be used. For a file, `topic` is its name and `offset` the line."""

    reason: str
    topic: str | None = None
    partition: int | None = None
    offset: int | None = None
    asset: str | None = None
    excerpt: str | None = None  # the start of the message
