"""The settings file, and the options that override it."""

import argparse
import tomllib
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from driftwarden.agents.settings import WorkerSettings
from driftwarden.connectors.bridges.settings import BridgeSettings
from driftwarden.connectors.files.settings import FileSettings
from driftwarden.connectors.kafka.settings import KafkaSettings
from driftwarden.errors import UserError
from driftwarden.schemas.gateways.settings import IngestSettings
from driftwarden.schemas.times import Duration
from driftwarden.stages.settings import AssetSettings, HealthyRange

T = TypeVar("T")
Table = dict[str, Any]
OVERRIDE = "set:"
"""An option with `dest="set:kafka.brokers"` overrides that key when it is given."""


class Settings(AssetSettings, frozen=True):
    kafka: KafkaSettings = KafkaSettings()
    worker: WorkerSettings = WorkerSettings()
    ingest: IngestSettings = IngestSettings()
    files: FileSettings = FileSettings()
    bridges: BridgeSettings = BridgeSettings()
    assets: tuple[Any, ...] = ()  # once loaded, pairs of a pattern and its AssetSettings

    def for_asset(self, asset: str) -> AssetSettings:
        """The settings of the first `[[assets]]` entry that matches, or the general ones."""
        return next(
            (own for pattern, own in self.assets if asset == pattern or fnmatchcase(asset, pattern)), self
        )


def add_config_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="settings, in TOML")


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", dest="set:model", type=Path, metavar="MODEL", help="a fault model from `train`"
    )
    parser.add_argument(
        "--baseline",
        dest="set:drift.baseline",
        metavar="N",
        help="what counts as healthy: each asset's first N rows, a duration such as 30d, or START..END "
        "(default: the model's healthy rows, or else 500 rows)",
    )


def add_kafka_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--brokers", dest="set:kafka.brokers", metavar="B", help="host:port,... (default: 127.0.0.1:9092)"
    )
    parser.add_argument(
        "--namespace", dest="set:kafka.namespace", metavar="NS", help="topic prefix (default: driftwarden)"
    )


def load_settings(args: argparse.Namespace) -> Settings:
    path = getattr(args, "config", None)
    table = read_toml(path) if path else {}
    for name, value in vars(args).items():
        if name.startswith(OVERRIDE) and value is not None:
            value = str(value.absolute()) if isinstance(value, Path) else value
            for key in reversed(name.removeprefix(OVERRIDE).split(".")):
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
    if kind is Path:
        return folder / Path(value).expanduser()
    return HealthyRange(value) if kind is HealthyRange else value


def _merged(general: Table, own: Table) -> Table:
    merged = dict(general)
    for key, value in own.items():
        both_tables = isinstance(value, dict) and isinstance(general.get(key), dict)
        merged[key] = _merged(general[key], value) if both_tables else value
    return merged
