"""The settings that decide an asset's results."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from driftwarden.errors import StateError
from driftwarden.models.cdmp.controls import TagControl
from driftwarden.schemas.section import Section
from driftwarden.schemas.times import DAY, Duration
from driftwarden.stages.assembly.settings import VibrationSettings
from driftwarden.stages.diagnosis.settings import DiagnosisSettings
from driftwarden.stages.healthy_range import HealthyRange, Spans

if TYPE_CHECKING:
    from driftwarden.stages.diagnosis.model import FaultModel

Level = Annotated[int, Meta(ge=1, le=1000)]


def matches(name: str, pattern: str) -> bool:
    """A name with brackets in it is also a pattern for itself."""
    return name == pattern or fnmatchcase(name, pattern)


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
    exclude: Spans = Spans()
    conditions: Annotated[tuple[str, ...], Meta(max_length=16)] = ()
    false_alarm_every: Duration = Duration(30 * DAY)
    history_kib: Annotated[int, Meta(ge=64, le=1 << 20)] = 768
    tags: dict[str, TagControl] = {}  # by name or pattern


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
