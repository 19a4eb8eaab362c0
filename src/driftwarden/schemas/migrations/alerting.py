"""Migrations of what `stages.alerting` stores."""

from typing import Any


def episode_from_1(old: dict[str, Any]) -> dict[str, Any]:
    raised, updates = old["course"]
    return {key: old[key] for key in old.keys() - {"course"}} | {"raised": raised, "updates": updates}
