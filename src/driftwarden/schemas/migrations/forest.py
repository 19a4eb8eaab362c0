"""Migrations of the forest's structures."""

from typing import Any

import numpy as np


def options_from_1(old: dict[str, Any]) -> dict[str, Any]:
    return old | {"linear": bool(old["linear"])}


def used_part_from_1(old: dict[str, Any]) -> dict[str, Any]:
    """ADWIN's marks leave the seats, whose dtype fixed their number."""
    plain = [("tree", "i8"), ("evidence", "f8"), ("since", "i8"), ("warned", "i8"), ("began", "i8")]
    seats = np.zeros(len(old["seats"]), [*plain, ("adwin", [("width", "i4"), ("misses", "i4")])])
    for name, _ in plain:
        seats[name] = old["seats"][name]
    for name in ("width", "misses"):
        seats["adwin"][name] = old["seats"]["adwin"][name]
    return old | {"seats": seats, "marks": old["seats"]["adwin"]["marks"].copy()}
