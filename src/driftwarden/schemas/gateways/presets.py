"""The mappings of well-known gateways."""

from typing import Any

from msgspec.structs import asdict, replace

from driftwarden.schemas.gateways.settings import GatewaySettings

_TELEGRAF = {
    "items": "metrics",
    "asset": "tags.asset",
    "tag": "{name}.{@field}",  # measurements often share field names, such as "value"
    "skip": r"(^|\.)DataType$",
    "values": "fields",
    "time": "timestamp",
    "quality": "fields.Quality|fields.quality",
    "series": ("name", "tags"),
}

PRESETS: dict[str, dict[str, Any]] = {
    "json": {"asset": "asset", "values": "values", "time": "time", "label": "label"},
    "telegraf": _TELEGRAF,
    "influx": _TELEGRAF | {"time": "timestamp|@timestamp"},
    "kepware": {
        "items": "values",
        "id": "id",
        "pattern": r"(?P<asset>[^.]+\.[^.]+)\.(?P<tag>.+)",
        "skip": r"(^|\.)_",  # the server's own tags
        "value": "v",
        "time": "t",
        "quality": "q",
    },
    "umh": {
        "id": "@key",
        "pattern": r"umh\.v1\.(?P<asset>.+?)\._[^.]*\.(?P<tag>.+)",
        "value": "value",
        "time": "timestamp_ms",
        "time_unit": "ms",
        "series": ("@key",),
    },
}


def with_preset(gateway: GatewaySettings) -> GatewaySettings:
    """Fills in the keys that were not given. Empty text turns a preset's key off."""
    given = {key: value for key, value in asdict(gateway).items() if value is not None}
    preset = dict(PRESETS[gateway.format])
    if gateway.value or gateway.values:
        preset.pop("value", None)
        preset.pop("values", None)
    for name in ("asset", "tag"):
        if f"(?P<{name}>" in (gateway.pattern or ""):
            preset.pop(name, None)
    return replace(gateway, **(preset | given))
