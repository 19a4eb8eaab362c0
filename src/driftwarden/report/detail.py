"""One asset's part of a page as plain data. Arrays are little-endian bytes, which JSON holds as base64."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

import numpy as np

from driftwarden.models.arrays import bind
from driftwarden.report.envelope import Envelope
from driftwarden.report.fleet import View
from driftwarden.report.story import CLOSEUP_TAGS, FEWEST_BUCKETS, MOST_BUCKETS, Story

if TYPE_CHECKING:
    from driftwarden.models.cdmp.detector import CDMPDetector

MOST_CURVES = 100
_USUAL_CURVES = 8
_MOST_REGION_POINTS = 600


def asset_detail(story: Story, detector: "CDMPDetector | None" = None, allowance: int = 100_000) -> View:
    """`allowance` is about how many buckets, over all its curves, the asset may take up in the page."""
    buckets = min(max(allowance // _USUAL_CURVES, FEWEST_BUCKETS), MOST_BUCKETS)
    curves = story.curves.thinned(buckets)
    steps = [step for episode in story.episodes.values() for step in episode.steps]
    involved = dict.fromkeys(tag.name for step in steps for tag in step.tags[:CLOSEUP_TAGS])
    drawn = [name for name in dict.fromkeys([*involved, *curves.columns]) if name in curves.columns]
    drawn = drawn[: min(max(allowance // buckets, len(involved)), MOST_CURVES)]
    bands = _bands(detector)
    return {
        "status": story.status,
        "steps": {id: episode.steps for id, episode in story.episodes.items()},
        "rows": curves.rows,
        "gaps": story.gaps,
        "rejects": story.rejects,
        "tags": list(curves.columns),
        "audit": _audit(curves),
        "curves": _curves(curves, drawn),
        "bands": [bands.get(name) for name in drawn],
        "closeups": {
            id: _curves(episode.closeup.curves, episode.closeup.curves.columns)
            for id, episode in story.episodes.items()
            if episode.closeup and episode.closeup.curves.rows_per_bucket < curves.rows_per_bucket
        },
        "diagnoses": _diagnoses(story, buckets),
        "maps": _maps(story, curves, detector) if detector and curves.rows else [],
    }


def _floats(values: np.ndarray) -> bytes:
    with np.errstate(over="ignore"):
        return values.astype("<f4").tobytes()


def _doubles(values: np.ndarray) -> bytes:
    return values.astype("<f8").tobytes()


def _curves(envelope: Envelope, names: Iterable[Hashable]) -> View:
    """A curve is a level and the distances from it, so that a small wobble of a large value survives."""
    names = list(names)
    columns = [envelope.columns[name] for name in names]
    low, high = envelope.low[:, columns].T, envelope.high[:, columns].T
    ordered, counts = np.sort(low, axis=1), np.isfinite(low).sum(axis=1)
    levels = np.nan_to_num(ordered[np.arange(len(low)), counts // 2]) if len(envelope) else np.zeros(len(low))
    thinned = envelope.rows_per_bucket > 1
    return {
        "names": names,
        "rows_per_bucket": envelope.rows_per_bucket,
        "levels": levels.tolist(),
        "first": _doubles(envelope.spans[:, 0] / 1000),
        "last": _doubles(envelope.spans[:, 1] / 1000) if thinned else None,
        "low": _floats(low - levels[:, None]),
        "high": _floats(high - levels[:, None]) if thinned else None,
    }


def _bands(detector: "CDMPDetector | None") -> dict[Hashable, tuple[float, float]]:
    if detector is None:
        return {}
    low, high = detector.baseline_band()
    edges = zip(detector.tags, low.tolist(), high.tolist(), strict=True)
    return {tag: (below, above) for tag, below, above in edges if np.isfinite(below + above)}


def _audit(curves: Envelope) -> bytes:
    """For each tag: how many values are missing, the lowest value and the highest."""
    lowest = np.fmin.reduce(curves.low, axis=0, initial=np.nan)
    highest = np.fmax.reduce(curves.high, axis=0, initial=np.nan)
    return _doubles(np.column_stack([curves.rows - curves.counts, lowest, highest]))


def _diagnoses(story: Story, buckets: int) -> View | None:
    if story.last_diagnosis is None:
        return None
    thinned = story.diagnoses.thinned(buckets)
    ever_set = [name for name, column in thinned.columns.items() if (thinned.high[:, column] > 0).any()]
    shown = dict.fromkeys(["confidence", "credibility", *ever_set])
    return {"curves": _curves(thinned, shown), "last": story.last_diagnosis}


def _maps(story: Story, curves: Envelope, detector: "CDMPDetector") -> list[View]:
    """The detector's plane with its regions, which may hide a drift, and that of two tags that moved."""
    drifts = {id: episode for id, episode in story.episodes.items() if episode.steps[0].kind == "drift"}
    detected = {
        id: own.closeup.detected_row for id, own in drifts.items() if own.closeup and own.closeup.detected_row
    }

    def rows_of(tags: Sequence[Hashable]) -> np.ndarray:
        at_detection = [[row.get(str(tag), np.nan) for tag in tags] for row in detected.values()]
        return np.vstack([bind(curves.first_rows, tuple(curves.columns), tuple(tags)), *at_detection])

    def plane(places: np.ndarray, **more: object) -> View:
        departures = dict(zip(detected, places[len(curves) :].tolist(), strict=True))
        path = np.where(np.isnan(curves.first_rows).all(axis=1)[:, None], np.nan, places[: len(curves)])
        return {"path": _doubles(path), "departures": departures, **more}

    points, regions = detector.region_map()
    step = max(1, -(-len(points) // min(_MOST_REGION_POINTS, max(len(curves), FEWEST_BUCKETS))))
    known = {"points": _floats(points[::step]), "regions": _floats(regions[::step])}
    maps = [plane(detector.project(rows_of(detector.tags)), **known)]
    # The tags named first in any step come before those named second, and so on.
    ranks = zip_longest(*(step.tags for own in drifts.values() for step in own.steps))
    moved = [tag.name for rank in ranks for tag in rank if tag]
    if moved and len(pair := list(dict.fromkeys([*moved, *curves.columns]))[:2]) == 2:
        bands = _bands(detector)
        maps.append(plane(rows_of(pair), tags=pair, bands=[bands.get(tag) for tag in pair]))
    return maps
