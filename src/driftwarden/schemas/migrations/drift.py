"""Migrations of what `stages.drift` stores."""

from typing import Any

from driftwarden.schemas.migrations import named, spread

_drift_fields = spread(
    failures=("failures", "is_failing"), counters=("replay", "time", "rows", "watched_since", "beat")
)
healthy_rows_from_1 = spread(counters=("rows", "start", "width", "ended", "goal"))
concept_from_1 = named("judge", "miss_rate", "last_seen")


def drift_from_1(old: dict[str, Any]) -> dict[str, Any]:
    return _drift_fields(old) | {"names": {"owners": {}, "shared": []}}


def detectors_from_1(old: dict[str, Any]) -> dict[str, Any]:
    given = old["settings"]["drift.baseline"]
    fitting: dict[str, Any] = named("tags", "counters", "remarks")(old["words"]) | {
        "detectors": old["detectors"],
        "collector": old["collector"],
        "healthy_range": given and named("rows", "duration", "start")(given),
        "conditions": [],
        "false_alarm_every": old["settings"]["drift.false_alarm_every"],
    }
    kept = {"episodes": old["episodes"], "fitting": fitting, "told": {"tags": {}, "rise": 0}}
    return kept | named("order", "accepts", "accepting")(old["open"])


def model_drift_from_1(old: dict[str, Any]) -> dict[str, Any]:
    return spread(copies=("judge", "successor"))(old | {"copies": [*old["copies"], None, None][:2]})


def change_from_1(old: dict[str, Any]) -> dict[str, Any]:
    misses, *past_misses = old["misses"]
    return old | {"misses": misses, "past_misses": past_misses}
