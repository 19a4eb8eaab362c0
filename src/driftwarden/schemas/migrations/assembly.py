"""Migrations of what `stages.assembly`, `stages.sensors` and `models.vibration` store."""

from typing import Any

import numpy as np
from numpy.lib.recfunctions import repack_fields

from driftwarden.schemas.migrations import named, spread

assembler_from_1 = spread(ties=("per_stamp", "seen"))
window_row_from_1 = named("start", "time", "label", "values")


def buffer_from_1(old: dict[str, Any]) -> dict[str, Any]:
    clock = old["clock"]
    pauses = np.zeros(clock["pause_lengths"].size, [("length", "i8"), ("rows_before", "i8")])
    pauses["length"], pauses["rows_before"] = clock["pause_lengths"][0], clock["rows_before"][0]
    kept = [name for name in clock.dtype.names if name not in ("pause_lengths", "rows_before")]
    return old | {"clock": repack_fields(clock[kept]), "pauses": pauses}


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
