"""The forest's use of the region set: after a warning, each tree gets a region and noise is dropped."""

import numpy as np

from driftwarden.models.cdmp import regions
from driftwarden.models.forest.layout import CENTRE, SCALE, Forest

ROWS = 128  # that are partitioned
_PAUSE = 2048  # rows from one partition to the next, at least
_COMMON = 16  # rows of a class among those, below which its lone rows are kept


def update_regions(forest: Forest, fuzzy: bool) -> None:
    now = int(forest.head["rows"][0])
    forest.head["regions_due"] = now + _PAUSE
    positions = np.arange(max(0, now - ROWS), now) % len(forest.labels)
    centre, scale = forest.moments[CENTRE], forest.moments[SCALE]
    values = np.where(np.isnan(forest.values[positions]), centre, forest.values[positions])
    points = np.clip((values - centre) * scale, -1e6, 1e6)
    found = regions.build(regions.allocate(points.shape[1], ROWS, fuzzy=fuzzy), points)

    # The first rows of a rare class are far and sparse too, and must not be taken for noise.
    labels = forest.labels[positions] + 1
    noise = (found == regions.OUTSIDE) & (np.bincount(labels)[labels] >= _COMMON)
    forest.labels[positions[noise]] = -1

    # The oldest rows are from before the change, and so stand for the trees that may soon retire.
    places = forest.seats["tree"]
    chosen = np.resize(found[found != regions.OUTSIDE], len(places))
    for region in set(chosen.tolist()):
        members, own = found == region, places[chosen == region]
        forest.homes[own] = values[members].mean(axis=0)
        spread = points[members] - points[members].mean(axis=0)
        forest.trees["radius"][own] = np.sqrt((spread * spread).sum(axis=1).max())
        forest.trees["share"][own] = members.mean()
