"""Migrations of what `stages.assembly`, `stages.sensors` and `models.vibration` store."""

from typing import Any

import numpy as np

from driftwarden.schemas.migrations import named, spread

window_row_from_1 = named("start", "time", "label", "values")


_NEVER = -(1 << 62)
_CLOCK = (
    "period on_grid lateness delay most_delay delay_row silence silence_fixed silences pause_row pauses "
    "rows last resumed due waiting ahead rewound late_run late repeated wild"
)


def _records(shape: Any, names: str) -> np.ndarray:
    return np.zeros(shape, [(name, "f8" if name in ("value", "carried") else "i8") for name in names.split()])


def assembler_from_1(old: dict[str, Any]) -> dict[str, Any]:
    """It knew no holes, so all of its past counts as used."""
    buffer = dict(old["buffer"])
    latest = buffer.pop("latest")
    tracks = _records(len(latest), "first time value carried owed")
    tracks["first"], tracks["time"] = _NEVER, latest["time"]
    tracks["value"] = tracks["carried"] = latest["value"]
    marks = _records((8, 64), "time tag value")
    marks["time"] = _NEVER
    held = {name: _records(0, "time tag value label verdict") for name in ("new", "doubtful")}
    new = spread(ties=("per_stamp", "seen"))(old)
    return new | {
        "seen": np.stack([new["seen"], np.zeros_like(new["seen"])], axis=1),
        "buffer": buffer,
        "ledger": {"tracks": tracks, "holes": _records((len(latest), 16), "start end"), "marks": marks},
        "behind": held | {"labels": [], "run": None, "now": _NEVER},
        "refused": _NEVER,
    }


def buffer_from_1(old: dict[str, Any]) -> dict[str, Any]:
    before, clock = old["clock"], _records(1, _CLOCK)
    clock["resumed"] = clock["due"] = _NEVER
    for name in set(_CLOCK.split()) & set(before.dtype.names):
        clock[name] = before[name]
    pauses = _records(before["pause_lengths"].size, "length rows_before")
    pauses["length"], pauses["rows_before"] = before["pause_lengths"][0], before["rows_before"][0]
    return old | {"clock": clock, "pauses": pauses}


def arrivals_from_1(old: dict[str, Any]) -> dict[str, Any]:
    new = dict(old)
    watched = (old["quiet_since"] or 0) + new.pop("quiet")
    return new | {"watched": watched, "ticked": max(filter(None, old["sources"].values()), default=0)}


def waveforms_from_1(old: dict[str, Any]) -> dict[str, Any]:
    channels = {one["name"]: one["channel"] | {"waiting": one["waiting"]} for one in old["channels"]}
    return old | {"channels": channels}


def windower_from_1(old: dict[str, Any]) -> dict[str, Any]:
    rpm, *speeds = old["rpm"].tolist()
    summed = zip(old["summaries"][:, None], old["envelopes"], speeds, strict=True)
    kept = {key: old[key] for key in ("count", "last_count", "block", "blocks", "pending")}
    return kept | {"rpm": rpm, "summed": [named("summary", "envelopes", "rpm")(one) for one in summed]}


def sensors_from_1(old: dict[str, Any]) -> dict[str, Any]:
    return {"screening" if key == "watch" else key: value for key, value in old.items()}
