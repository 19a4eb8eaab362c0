"""Learns a baseline: its regions, the limits of their held-out deviations, a map for reports, and caveats."""

from itertools import pairwise

import numpy as np

from driftwarden.errors import UserError
from driftwarden.models.cdmp.baseline import Baseline, Chart, Name, Options
from driftwarden.models.cdmp.calibration import Extent, calibrate
from driftwarden.models.cdmp.expectation import FIT, LEVEL
from driftwarden.models.cdmp.inputs import Layout, fit_layout
from driftwarden.models.cdmp.partition import Space, partition, stretch_edges
from driftwarden.models.cdmp.rare_conditions import fit_rare
from driftwarden.models.cdmp.tracing import inputs_of, trace
from driftwarden.models.healthy import filled, without_glitches
from driftwarden.models.residuals import FRESH, HUGE
from driftwarden.schemas.times import DAY, Duration

MOST_CONDITIONS = 16
_GAP_PERIODS = 5
_YEAR = 365 * DAY
_NEXT_YEAR = 0.1  # what even a whole year has not seen, as a colder winter
_MAP_POINTS = 256
_REPEATS = 8  # of rows that only repeat, one in so many is kept
_FINEST = 1e-4  # of a tag's variance: no region claims to know it better


def rows_needed(n_tags: int) -> int:
    """The shortest baseline. So few rows give wide limits: several hundred are better."""
    return 32 + 4 * (n_tags - 1).bit_length()


def fit_baseline(rows: np.ndarray, times: np.ndarray, tags: tuple[Name, ...], options: Options) -> Baseline:
    """`times` may be empty."""
    _check(rows, tags, options.conditions)
    steps = np.diff(times)
    period = float(np.median(steps[steps > 0])) if np.any(steps > 0) else None
    gap = int(_GAP_PERIODS * period) if period else np.iinfo(np.int64).max
    follows = np.r_[False, steps <= gap] if len(times) else np.arange(len(rows)) > 0
    span = Duration(np.ptp(times) + period) if period else None
    if span and period:
        extent = Extent(options.false_alarm_every / period, 1 - span / _YEAR, span / period / len(rows))
    else:
        extent = Extent(options.false_alarm_rows, 1 - len(rows) / options.false_alarm_rows, 1)
    extent = extent._replace(unseen=max(extent.unseen, _NEXT_YEAR), thinning=max(extent.thinning, 1))

    clean = without_glitches(rows)
    layout = fit_layout(clean, np.array([tag in options.conditions for tag in tags]))
    if len(layout.tags) == layout.conditions:
        raise UserError("the baseline has no tag with enough values to watch, other than conditions")
    columns, unshown = layout.sources["column"], np.zeros(len(tags), np.uint8)
    inputs, kinds = inputs_of(layout, rows[:, columns], follows, unshown)
    levels = (clean[:, columns] - layout.tags["centre"]) / layout.tags["scale"]
    whole = np.c_[inputs[:, : len(layout.averages)], levels.astype(np.float32)]
    usable = _usable(np.isfinite(levels).sum(axis=1), (kinds == FRESH).any(axis=1))
    clean, inputs, kinds = clean[usable], inputs[usable], kinds[usable]
    parted = partition(
        filled(whole[usable]), int((kinds == FRESH).any(axis=1).sum()), space_of(layout), options.fuzzy
    )

    edges = stretch_edges(len(clean))
    traced = [
        trace(parted.regions(n), layout.turns, inputs[start:end])
        for n, (start, end) in enumerate(pairwise(edges))
    ]
    deviations = np.concatenate([own.results[:, [LEVEL, FIT]] for own in traced])
    rare = fit_rare(inputs[:, len(layout.averages) : layout.given], deviations)
    fresh = kinds[:, layout.symptoms] == FRESH

    regions, mapped = parted.regions(), slice(None, None, -(-len(clean) // _MAP_POINTS))
    return Baseline(
        regions=regions,
        limits=calibrate(deviations, fresh, extent),
        rare=rare,
        layout=layout,
        tags=tags,
        span_rows=round(len(rows) * extent.thinning),
        budget_rows=float(extent.budget_rows),
        gap=gap,
        options=options,
        chart=_chart(clean[mapped], trace(regions, layout.turns, inputs[mapped]).regions),
        notes=(*_budget_notes(options, len(rows), span), *_tag_notes(layout, tags)),
    )


def space_of(layout: Layout) -> Space:
    """A value may be off by its rounding. A constant's scale is already the least change that counts."""
    tags = layout.tags
    noise = np.where(tags["gain"], (layout.sources["quantum"] / tags["scale"]) ** 2 / 6 + _FINEST, 1)
    return Space(layout.given, layout.turns, noise[layout.tag_of])


def _usable(values: np.ndarray, fresh: np.ndarray) -> np.ndarray:
    """Those with half of the tags. Rows that only repeat are thinned, or a stop would fill the stretches."""
    usable = (2 * values >= values.max()) & (fresh | (np.arange(len(fresh)) % _REPEATS == 0))
    return usable if usable.sum() >= rows_needed(1) else values > 0


def _check(rows: np.ndarray, tags: tuple[Name, ...], conditions: tuple[Name, ...]) -> None:
    if not tags:
        raise UserError("the baseline has no tags")
    if unknown := [name for name in conditions if name not in tags]:
        raise UserError(f"the condition {unknown[0]!r} is not one of the tags, such as {tags[0]!r}")
    usable, needed = int((np.abs(rows) < HUGE).any(axis=1).sum()), rows_needed(len(tags))
    if usable < needed:
        raise UserError(f"the baseline has {usable} rows with values, and needs at least {needed}")


def _chart(sample: np.ndarray, regions: np.ndarray) -> Chart:
    counts = np.maximum(np.isfinite(sample).sum(axis=0), 1)
    centre = np.nansum(sample, axis=0) / counts
    offsets = np.nan_to_num(sample - centre)
    scale = np.sqrt((offsets**2).sum(axis=0) / counts)
    scale[scale <= 1e-12 * np.abs(centre)] = np.inf
    components = np.linalg.svd(offsets / scale, full_matrices=False)[2][:2].T
    axes = np.pad(components, ((0, 0), (0, 2 - components.shape[1]))) / scale[:, None]
    return Chart(centre, axes, (offsets @ axes).astype(np.float32), regions.astype(np.int8))


def _budget_notes(options: Options, n_rows: int, span: Duration | None) -> list[str]:
    if span >= options.false_alarm_every if span else n_rows >= options.false_alarm_rows:
        return []
    covered = span or f"{n_rows:,} rows"
    budget = Duration(options.false_alarm_every) if span else f"{options.false_alarm_rows:,} rows"
    return [
        f"The baseline covers {covered!s}, too little to confirm the budget of one false alarm in "
        f"{budget!s}: the limits are extrapolated, and conditions that it missed may raise an alert."
    ]


def _tag_notes(layout: Layout, tags: tuple[Name, ...]) -> list[str]:
    watched = set(layout.sources["column"].tolist())
    names = [str(tag) for column, tag in enumerate(tags) if column not in watched]
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return (
        [f"Not watched, for lack of values in the baseline: {', '.join(names[:5])}{more}."] if names else []
    )
