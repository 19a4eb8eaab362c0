"""All settings, and the file that holds them."""

import tomllib
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from driftwarden.connectors.bridges.settings import BridgeSettings
from driftwarden.connectors.files.settings import FileSettings
from driftwarden.connectors.kafka.settings import KafkaSettings
from driftwarden.errors import UserError
from driftwarden.pipeline.worker_settings import WorkerSettings
from driftwarden.schemas.gateways.settings import IngestSettings
from driftwarden.schemas.times import Duration
from driftwarden.stages.healthy_range import HealthyRange, Spans
from driftwarden.stages.settings import AssetSettings, matches

T = TypeVar("T")
Table = dict[str, Any]


class Settings(AssetSettings, frozen=True):
    kafka: KafkaSettings = KafkaSettings()
    worker: WorkerSettings = WorkerSettings()
    ingest: IngestSettings = IngestSettings()
    files: FileSettings = FileSettings()
    bridges: BridgeSettings = BridgeSettings()
    assets: tuple[Any, ...] = ()  # once loaded, pairs of a pattern and its AssetSettings

    def for_asset(self, asset: str) -> AssetSettings:
        """The settings of the first `[[assets]]` entry that matches, or the general ones."""
        return next((own for pattern, own in self.assets if matches(asset, pattern)), self)


def read_settings(path: Path | None = None, overrides: Table | None = None) -> Settings:
    """From a TOML file, if there is one. `overrides` has dotted keys, such as `drift.baseline`."""
    table = read_toml(path) if path else {}
    for name, value in (overrides or {}).items():
        value = str(value.absolute()) if isinstance(value, Path) else value
        for key in reversed(name.split(".")):
            value = {key: value}
        table = _merged(table, value)
    return settings_from(table, path.parent if path else Path())


def settings_from(table: Table, folder: Path = Path()) -> Settings:
    """Relative paths start from `folder`."""
    settings = convert(table, Settings, folder=folder)
    general = {key: value for key, value in table.items() if key in AssetSettings.__struct_fields__}
    assets = []
    for index, entry in enumerate(settings.assets):
        if not isinstance(entry, dict) or not isinstance(entry.get("match"), str):
            raise UserError(f'setting assets[{index}] needs a pattern of names, such as match = "pump-*"')
        own = _merged(general, {key: value for key, value in entry.items() if key != "match"})
        assets.append((entry["match"], convert(own, AssetSettings, f"assets[{index}]", folder)))
    return msgspec.structs.replace(settings, assets=tuple(assets))


def read_toml(path: Path) -> Table:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is not valid TOML: {error}") from error


def convert(table: Table, kind: type[T], under: str = "", folder: Path = Path()) -> T:
    """Checks a table against a `Section`. The error names the key."""
    try:
        return msgspec.convert(table, kind, dec_hook=partial(_decode, folder))
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        key = (under + place.rstrip("`")).lstrip(".")
        raise UserError(f"setting {key}: {problem}" if key else f"settings: {problem}") from error


def _decode(folder: Path, kind: type, value: Any) -> Any:
    if kind is Duration:
        return Duration.parse(str(value))
    if kind is Spans:
        return Spans.parse(value)
    if kind is Path:
        return folder / Path(value).expanduser()
    return HealthyRange(value) if kind is HealthyRange else value


def _merged(general: Table, own: Table) -> Table:
    merged = dict(general)
    for key, value in own.items():
        both_tables = isinstance(value, dict) and isinstance(general.get(key), dict)
        merged[key] = _merged(general[key], value) if both_tables else value
    return merged
