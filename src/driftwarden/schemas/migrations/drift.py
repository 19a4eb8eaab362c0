"""Migrations of what `stages.drift` stores."""

from typing import Any

from driftwarden.schemas.migrations import named, spread

_drift_fields = spread(
    failures=("failures", "is_failing"), counters=("replay", "time", "rows", "watched_since", "beat")
)
concept_from_1 = named("judge", "miss_rate", "last_seen")


def drift_from_1(old: dict[str, Any]) -> dict[str, Any]:
    episodes: dict[str, Any] = {"episode": None, "onset": 0, "last_time": 0, "steps_then": []}
    return _drift_fields(old) | {
        "windows": {
            "live": old["windows"],
            "earlier": None,
            "earlier_at": 0,
            "repeated": 0,
            "repeats_in_a_row": 0,
        },
        "names": {"owners": {}, "shared": []},
        "waits": {"causes": {}, "told": 0},
        "backlog": {"late": None, "episodes": episodes, "rows": 0},
    }


def detectors_from_1(old: dict[str, Any]) -> dict[str, Any]:
    given = old["settings"]["drift.baseline"]
    rows, duration, start = given or (None, None, None)
    baseline = given and {"rows": rows, "duration": duration}
    terms = {
        "baseline": baseline if start is None else [{"start": start, "end": start + duration}],
        "exclude": [],
        "conditions": [],
        "false_alarm_every": old["settings"]["drift.false_alarm_every"],
    }
    fitting: dict[str, Any] = named("tags", "counters", "remarks")(old["words"]) | {
        "detectors": old["detectors"],
        "collector": old["collector"] and _collector_from_1(old["collector"], duration),
        "conditions": [],
        "unwatched": None,
        "terms": terms,
    }
    return named("order", "accepts", "accepting")(old["open"]) | {
        "episodes": old["episodes"],
        "fitting": fitting,
        "told": {"tags": {}},
        "new_conditions": {"rows": 0, "is_outside": False, "logged": []},
    }


def _collector_from_1(old: dict[str, Any], duration: int | None) -> dict[str, Any] | None:
    """One that had been extended keeps its goal."""
    rows, start, width, ended, goal = old["counters"]
    if start is None:
        return None
    end = start + duration if duration and not ended else None
    last = int(old["store"]["stamps"]["time"].max()) if rows else None
    return {
        "planned": [{"start": start, "end": end or (1 << 63) - 1}],
        "end": end,
        "goal": goal,
        "store": old["store"],
        "rows": rows,
        "width": width,
        "taken": [] if last is None else [{"start": start, "end": last + 1}],
    }


def model_drift_from_1(old: dict[str, Any]) -> dict[str, Any]:
    return spread(copies=("judge", "successor"))(old | {"copies": [*old["copies"], None, None][:2]})


def change_from_1(old: dict[str, Any]) -> dict[str, Any]:
    misses, *past_misses = old["misses"]
    return old | {"misses": misses, "past_misses": past_misses}
