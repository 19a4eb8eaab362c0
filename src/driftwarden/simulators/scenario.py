"""What to simulate: the tables of a scenario file."""

from collections import Counter
from datetime import UTC, datetime
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from driftwarden.schemas.geometry import Geometry
from driftwarden.schemas.section import Section
from driftwarden.schemas.times import MINUTE, SECOND, Duration, to_micros

Span = int | str
"""A number of rows, or a duration such as "8h"."""

Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=1, le=100_000)]
Rpm = Annotated[float, Meta(ge=10, le=30_000)]
Load = Annotated[float, Meta(ge=0, le=4)]
Size = Annotated[float, Meta(ge=0, le=10)]

RIG_BEARING = Geometry(balls=9, ball_diameter=7.94, pitch_diameter=39.04)
_LAST_TIME = to_micros(datetime(8999, 1, 1, tzinfo=UTC))


class Drift(Section, frozen=True):
    at: Span
    type: Literal["abrupt", "gradual", "incremental", "recurrent"] = "abrupt"
    length: Span | None = None  # None lasts to the end
    ramp: Span | None = None  # how long a gradual or incremental drift takes to arrive; None is all of it
    every: Span | None = None  # from one start of a recurrent drift to the next; None is twice its length
    times: Annotated[int, Meta(ge=2, le=10_000)] = 2  # how often a recurrent drift comes
    fault: str | None = None
    size: Size | None = None
    rpm: Rpm | None = None
    load: Load | None = None
    concept: Annotated[int, Meta(ge=0, le=1000)] | None = None


class Dirt(Section, frozen=True):
    """The first four are shares of all rows."""

    gaps: Share = 0.0
    frozen: Share = 0.0
    late: Share = 0.0
    repeated: Share = 0.0
    gap_rows: Count = 20
    frozen_rows: Count = 100
    late_rows: Annotated[int, Meta(ge=1, le=1000)] = 3


class Machine(Section, frozen=True, tag_field="kind"):
    faults: ClassVar[tuple[str, ...]] = ()
    drift_keys: ClassVar[tuple[str, ...]] = ("concept",)

    name: str
    count: Count = 1
    length: Span = 2000
    period: Duration | None = None
    drifts: tuple[Drift, ...] = ()

    @property
    def assets(self) -> list[str]:
        return [self.name] if self.count == 1 else [f"{self.name}-{n + 1}" for n in range(self.count)]

    @property
    def step(self) -> int:
        """The time from one row to the next."""
        return self.period or SECOND

    @property
    def messages(self) -> int:
        """In a row."""
        return 1

    @property
    def rows(self) -> int:
        return self.rows_in(self.length)

    def rows_in(self, span: Span) -> int:
        return int(span) if str(span).lstrip("-").isdigit() else round(Duration.parse(str(span)) / self.step)

    def __post_init__(self) -> None:
        if not self.name.strip() or self.name == "*":
            raise ValueError(f"{self.name!r} cannot name an asset")
        if self.rows < 1:
            raise ValueError("`length` must be at least one row")
        for drift in self.drifts:
            self._check(drift)

    def _check(self, drift: Drift) -> None:
        given = {
            key for key in ("fault", "size", "rpm", "load", "concept") if getattr(drift, key) is not None
        }
        if not given or given - set(self.drift_keys):
            raise ValueError(f"a drift of this kind of machine changes {', '.join(self.drift_keys)}")
        if drift.size is not None and drift.fault is None:
            raise ValueError("a drift's `size` needs a `fault`")
        if drift.fault not in (None, *self.faults):
            raise ValueError(f"there is no fault {drift.fault!r}: choose from {', '.join(self.faults)}")
        if not 0 <= self.rows_in(drift.at) < self.rows:
            raise ValueError(f"the drift at {drift.at} starts outside the machine's {self.rows} rows")
        if any(
            span is not None and self.rows_in(span) < 1 for span in (drift.length, drift.ramp, drift.every)
        ):
            raise ValueError("a drift's `length`, `ramp` and `every` must be at least one row")
        if drift.ramp is not None and drift.type not in ("gradual", "incremental"):
            raise ValueError('`ramp` needs type = "gradual" or "incremental"')
        if drift.type != "recurrent":
            if drift.every is not None:
                raise ValueError('`every` needs type = "recurrent"')
        elif drift.length is None or (
            drift.every and self.rows_in(drift.every) <= self.rows_in(drift.length)
        ):
            raise ValueError("a recurrent drift needs a `length`, shorter than `every`")


class Tep(Machine, frozen=True, tag="tep"):
    """A plant like the Tennessee Eastman process. A drift's `size` multiplies its disturbance."""

    faults = tuple(f"idv{number}" for number in range(1, 16))
    drift_keys = ("fault", "size")

    @property
    def step(self) -> int:
        return self.period or 3 * MINUTE


class Compressor(Machine, frozen=True, tag="compressor"):
    """An air compressor that follows its load and the seasons. A drift's `size` multiplies its fault."""

    faults = ("hot_bearing", "fouled_cooler", "worn_rotors")
    drift_keys = ("fault", "size")
    conditions: ClassVar[tuple[str, ...]] = ("load_pct", "ambient_degc", "wind_deg")

    @property
    def step(self) -> int:
        return self.period or 10 * MINUTE


class Bearing(Machine, frozen=True, tag="bearing"):
    """A bearing rig. A row is one message for each channel, and a `size` is a defect's width in mm."""

    faults = ("inner_race", "outer_race", "ball")
    drift_keys = ("fault", "size", "rpm", "load")

    rate: Annotated[int, Meta(ge=8000, le=1_000_000)] = 102_400
    record: Duration = Duration(2 * SECOND)  # the signal in one message
    channels: Annotated[tuple[str, ...], Meta(min_length=1, max_length=16)] = ("vibration",)
    rpm: Rpm = 300.0
    load: Load = 2.0
    snr: Annotated[float, Meta(ge=-40, le=80)] = 5.0
    fault: Literal["inner_race", "outer_race", "ball"] | None = None  # present from the start
    size: Size = 0.4
    geometry: Geometry = RIG_BEARING

    @property
    def step(self) -> int:
        return self.period or self.record

    @property
    def messages(self) -> int:
        return len(self.channels)

    @property
    def samples(self) -> int:
        """In a message."""
        return round(self.rate * self.record / SECOND)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 64 <= self.samples <= 1 << 22:
            raise ValueError("a `record` must hold from 64 to 4,194,304 samples")
        if self.step < self.record:
            raise ValueError("`period` cannot be shorter than `record`")
        if len(set(self.channels)) < len(self.channels):
            raise ValueError("each channel needs a name of its own")


class Sea(Machine, frozen=True, tag="sea"):
    noise: Share = 0.1


class Hyperplane(Machine, frozen=True, tag="hyperplane"):
    noise: Share = 0.05
    features: Annotated[int, Meta(ge=2, le=2000)] = 10


class RandomTree(Machine, frozen=True, tag="random_tree"):
    noise: Share = 0.0
    features: Annotated[int, Meta(ge=2, le=2000)] = 10
    classes: Annotated[int, Meta(ge=2, le=32)] = 6


class Mixture(Machine, frozen=True, tag="mixture"):
    """One value from two Gaussians, as in table 1 of the CDMP paper."""


AnyMachine = Tep | Compressor | Bearing | Sea | Hyperplane | RandomTree | Mixture


class Scenario(Section, frozen=True):
    machines: Annotated[tuple[AnyMachine, ...], Meta(min_length=1)]
    seed: Annotated[int, Meta(ge=0)] = 0
    start: Annotated[datetime, Meta(tz=True)] = datetime(2025, 1, 1, tzinfo=UTC)
    labelled: bool = False  # each row carries its fault class, as `train` needs
    label_delay: Duration | None = None  # a label follows this long after each fault
    dirt: Dirt = Dirt()

    def __post_init__(self) -> None:
        names = Counter(asset for machine in self.machines for asset in machine.assets)
        if twice := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"two machines are named {twice[0]!r}")
        if any(to_micros(self.start) + machine.rows * machine.step > _LAST_TIME for machine in self.machines):
            raise ValueError("a machine would run past the year 8999")
