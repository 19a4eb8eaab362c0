"""The settings that decide an asset's results."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from driftwarden.schemas.section import Section
from driftwarden.schemas.times import DAY, Duration
from driftwarden.stages.faults.settings import DiagnosisSettings
from driftwarden.stages.waveforms.settings import VibrationSettings

if TYPE_CHECKING:
    from driftwarden.stages.faults.model import FaultModel

Level = Annotated[int, Meta(ge=1, le=1000)]


class Baseline:
    """A number of rows or a duration."""

    def __init__(self, value: int | str) -> None:
        text = str(value).strip()
        self.rows = int(text) if text.isdigit() else None
        self.duration = None if text.isdigit() else Duration.parse(text)
        if self.rows == 0:
            raise ValueError("a baseline needs rows")


class OffCondition(Section, frozen=True):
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
    off: OffCondition | None = None


class DriftSettings(Section, frozen=True):
    baseline: Baseline | None = None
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


SettingsFor = Callable[[str], AssetSettings]
ModelFor = Callable[[str], "FaultModel | None"]
