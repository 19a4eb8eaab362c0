"""Migrations of the detector's structures."""

from typing import Any

import numpy as np
from numpy.lib.recfunctions import append_fields

from driftwarden.schemas.migrations import named

_accepted = named(
    *("tags", "weights", "readings", "inputs", "watches", "gauge"),
    *("head", "regions", "members", "points", "squares"),
)
_history = named("course", "tracks", "rows", "times", "blocks", "point")
_COURSE = (
    *("row", "time", "mode", "mode_since", "outside", "pressure", "longest_outside", "last_outside"),
    *("weight", "repeats", "calm", "calm_needed", "due"),
)


def detector_from_1(old: dict[str, Any]) -> dict[str, Any]:
    """Parts what was fitted from what the stream has seen, which shared their lists and records."""
    accepted, history, episodes = _accepted(old["accepted"]), _history(old["history"]), old["episodes"]
    watches, gauge, course, tracks = (
        accepted["watches"],
        accepted["gauge"],
        history["course"],
        history["tracks"],
    )
    every, rows, fuzzy = old["settings"]
    baseline = {
        "accepted": {
            **{name: accepted[name] for name in ("tags", "weights", "head", "regions", "members", "points")},
            "limits": _only(watches, "limits", "far"),
            "border": _only(gauge, "floor", "margin", "joint_limit"),
        },
        "modes": len(accepted["tags"]) - len(old["undo"]),
        "tags": old["tags"],
        "passed": tracks["passed"].copy(),
        "transit": int(course["transit"][0]),
        "gap": int(course["gap"][0]),
        "budget_rows": old["budget_rows"],
        "options": {"false_alarm_every": every, "false_alarm_rows": rows, "fuzzy": bool(fuzzy)},
        "chart": named("centre", "axes", "points", "modes")(old["chart"]),
        "notes": old["notes"],
    }
    times, block_times = np.split(history["times"], [len(history["rows"])])
    seen = {
        "course": append_fields(_only(course, *_COURSE), "block", np.array([32], "i8"), usemask=False),
        "tracks": _only(tracks, "origin", "involved"),
        "rows": history["rows"],
        "blocks": history["blocks"],
        "times": times,
        "block_times": block_times,
        "readings": accepted["readings"],
        "inputs": accepted["inputs"],
        "averages": _only(watches, "views"),
        "gauge": _only(gauge, "shares", "wild", "skipped", "wary", "misfit", "awake", "inside", "beyond"),
    }
    episode = {
        "pool": named("entries", "signatures")(episodes["pool"]),
        "signature": episodes["signature"],
        "latest": episodes["latest"],
        **named("raised", "earliest", "reviews", "renamed")(episodes["counts"]),
    }
    stream = {"history": seen, "episode": episode, "accepting": old["accepting"], "undo": old["undo"]}
    return {"baseline": baseline, "stream": stream}


def _only(records: np.ndarray, *names: str) -> np.ndarray:
    return np.array(records[list(names)], [(name, records.dtype[name]) for name in names])
