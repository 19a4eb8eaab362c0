"""Migrations of the label book."""

from typing import Any


def book_from_1(old: dict[str, Any]) -> dict[str, Any]:
    asleep, accepted, left_out = old["healthy"]
    label = old["baseline"]
    return {
        "history": old["history"],
        "waiting": [{"due": due, "label": label} for due, label in old["waiting"]],
        "applied": {label["id"]: {"label": label, "given_until": time} for time, label in old["applied"]},
        "asleep": asleep,
        "accepted": accepted,
        "healthy_range": label,
        "healthy_spans": [{"start": label["start"], "end": label["end"] + 1}] if label else [],
        "left_out": left_out,
        "since_row": 0,
    }
