"""Migrations of what `stages.alerting` stores, and of the diagnosis state around it."""

from typing import Any

from driftwarden.schemas.migrations import spread

outages_from_1 = spread(
    alerts=("new", "members"), times=("now", "gathering_since", "few_since", "announced", "time")
)


def episode_from_1(old: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in old.items() if name != "course"} | {"turns": 0}


def diagnosis_from_1(old: dict[str, Any]) -> dict[str, Any]:
    board = {"summary": old["condition"], "time": old["time"], "open": old["open"], "shelf": old["shelf"]}
    return {"faults": old["faults"], "board": board, "failures": old["failures"]}
