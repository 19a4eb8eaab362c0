"""Migrations of the fault model, and of what an asset's fault diagnosis keeps."""

from typing import Any

from driftwarden.schemas.migrations import named

healthy_run_from_1 = named("asset", "times", "values")
tracker_from_1 = named("contests", "counters", "issued")
rebuild_from_1 = named("tags", "names", "examples", "drift_onset", "row", "time")


def model_from_1(old: dict[str, Any]) -> dict[str, Any]:
    return old | {"conditions": []}


def faults_from_1(old: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in old.items() if name != "drifting"}


def diagnoser_from_1(old: dict[str, Any]) -> dict[str, Any]:
    """Its episodes have the onset too."""
    return {name: value for name, value in old.items() if name != "onset"}


def scoreboard_from_1(old: dict[str, Any]) -> dict[str, Any]:
    return {"tallies": {id: named("hits", "sets", "episodes")(tally) for id, *tally in old["tallies"]}}


def lessons_from_1(old: dict[str, Any]) -> dict[str, Any]:
    return (
        named("times", "values", "slots", "gathered", "slot_before")(old["open"])
        | named("rows_before", "rows_since")(old["counts"])
        | named("drift_onset", "changed", "row", "last_rebuild", "rebuilds")(old["schedule"])
        | {name: old[name] for name in ("tags", "examples", "rebuild")}
    )
