"""The settings that decide an asset's results."""

from collections.abc import Callable
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from driftwarden.errors import StateError
from driftwarden.schemas.section import Section
from driftwarden.schemas.times import DAY, Duration, to_micros
from driftwarden.stages.assembly.settings import VibrationSettings
from driftwarden.stages.diagnosis.settings import DiagnosisSettings

if TYPE_CHECKING:
    from driftwarden.stages.diagnosis.model import FaultModel

Level = Annotated[int, Meta(ge=1, le=1000)]


def matches(name: str, pattern: str) -> bool:
    """A name with brackets in it is also a pattern for itself."""
    return name == pattern or fnmatchcase(name, pattern)


class HealthyRange:
    """The first rows, by their number or a duration, or those between two times: `2025-03-01..2025-04-01`."""

    def __init__(self, value: int | str) -> None:
        text = str(value).strip()
        self.rows: int | None = None
        self.duration: Duration | None = None
        self.start: int | None = None
        if text.isdigit():
            self.rows = int(text)
        elif ".." in text:
            times = [datetime.fromisoformat(part.strip()) for part in text.split("..", 1)]
            self.start, end = (to_micros(time.replace(tzinfo=time.tzinfo or UTC)) for time in times)
            self.duration = Duration(end - self.start)
        else:
            self.duration = Duration.parse(text)
        if (self.rows or self.duration or 0) <= 0:
            raise ValueError("a baseline needs rows, or an end after its start")


class OffRule(Section, frozen=True):
    """The machine is off while this tag is below or above a value."""

    tag: str
    below: float | None = None
    above: float | None = None

    def __post_init__(self) -> None:
        if self.below is None and self.above is None:
            raise ValueError("give `below` or `above`")


class RowSettings(Section, frozen=True):
    period: Duration | None = None
    lateness: Duration | None = None
    max_age: Duration | None = None
    silence: Duration | None = None
    no_data: tuple[float, ...] = ()
    ignore: tuple[str, ...] = ()
    off: OffRule | None = None

    def wants(self, tag: str) -> bool:
        return not any(matches(tag, pattern) for pattern in self.ignore)


class DriftSettings(Section, frozen=True):
    baseline: HealthyRange | None = None
    conditions: Annotated[tuple[str, ...], Meta(max_length=16)] = ()
    false_alarm_every: Duration = Duration(30 * DAY)
    history_kib: Annotated[int, Meta(ge=64, le=1 << 20)] = 768


class Severities(Section, frozen=True):
    drift: Level = 350
    model_drift: Level = 250
    fault: Level = 600
    sensor: Level = 300
    silence: Level = 400
    faults: dict[str, Level] = {}


class AssetSettings(Section, frozen=True):
    """The tables that `[[assets]]` can change for some assets."""

    model: Path | None = None
    rows: RowSettings = RowSettings()
    drift: DriftSettings = DriftSettings()
    diagnosis: DiagnosisSettings = DiagnosisSettings()
    vibration: VibrationSettings = VibrationSettings()
    severity: Severities = Severities()


def changed_setting(key: str) -> StateError:
    return StateError(
        f"{key} has changed since its baseline was learned; keep the old value for this asset "
        "in an [[assets]] entry, or start it afresh"
    )


SettingsFor = Callable[[str], AssetSettings]
ModelFor = Callable[[str], "FaultModel | None"]
