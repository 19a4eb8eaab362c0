"""Learns a baseline: its modes, how long a move between them takes, a map for reports, and its caveats."""

from typing import Any

import numpy as np

from driftwarden.errors import UserError
from driftwarden.models.cdmp.accepted import Accepted, joined, learn, rows_needed, rows_with_values
from driftwarden.models.cdmp.baseline import QUICKEST_TRANSIT, Baseline, Chart, Options
from driftwarden.models.cdmp.history import new_history
from driftwarden.models.cdmp.modes import TRANSIT, find_modes
from driftwarden.models.cdmp.watch import watcher
from driftwarden.models.healthy import without_glitches
from driftwarden.models.residuals import HUGE
from driftwarden.schemas.times import Duration

_GAP_PERIODS = 5
_OVERSHOOT = 0.15  # of the range of the baseline's moves
_MAP_POINTS = 256


def fit_baseline(rows: np.ndarray, times: np.ndarray, tags: tuple[Any, ...], options: Options) -> Baseline:
    """`times` may be empty."""
    if not tags:
        raise UserError("the baseline has no tags")
    usable, needed = rows_with_values(rows), rows_needed(len(tags))
    if usable < needed:
        raise UserError(f"the baseline has {usable} rows with values, and needs at least {needed}")
    steps = np.diff(times)
    period = float(np.median(steps[steps > 0])) if np.any(steps > 0) else None
    budget_rows = options.false_alarm_every / period if period else float(options.false_alarm_rows)
    gap = int(_GAP_PERIODS * period) if period else np.iinfo(np.int64).max
    span = Duration(np.ptp(times) + period) if period else None

    follows = np.r_[False, steps <= gap] if len(times) else np.arange(len(rows)) > 0
    clean = without_glitches(rows)
    modes = find_modes(clean, options.fuzzy)
    extent = np.nan_to_num(np.fmax.reduce(clean) - np.fmin.reduce(clean))
    concepts = []
    for mode in range(modes.max() + 1):
        own = modes == mode
        unbroken = follows & np.r_[False, own[:-1]]
        concepts.append(learn(rows[own], unbroken[own], budget_rows, extent / 500, options.fuzzy))
    accepted, moves = joined(concepts), len(concepts) > 1
    return Baseline(
        accepted=accepted,
        modes=len(concepts),
        tags=tags,
        passed=_passed(rows, modes) if moves else np.full((len(tags), 2), np.nan),
        transit=_transit(accepted, rows, times, gap) if moves else 0,
        gap=gap,
        budget_rows=budget_rows,
        options=options,
        chart=_chart(clean, modes),
        notes=(*_budget_notes(options, len(rows), span), *_tag_notes(accepted, tags)),
    )


def _passed(rows: np.ndarray, modes: np.ndarray) -> np.ndarray:
    """Tags x 2: the range of the baseline's moves between modes, with room for a larger overshoot."""
    moved = np.convolve(np.diff(modes, prepend=modes[0]) != 0, np.ones(QUICKEST_TRANSIT))[: len(modes)]
    moving = rows[(moved > 0) | (modes == TRANSIT)]
    moving = np.where(np.abs(moving) < HUGE, moving, np.nan)
    low, high = np.fmin.reduce(moving), np.fmax.reduce(moving)
    return np.c_[low - _OVERSHOOT * (high - low), high + _OVERSHOOT * (high - low)]


def _transit(accepted: Accepted, rows: np.ndarray, times: np.ndarray, gap: int) -> int:
    """Half as much again as the most consecutive healthy rows that no mode holds."""
    history, anywhere = new_history(accepted), np.tile([-np.inf, np.inf], (rows.shape[1], 1))
    watcher(accepted, history, anywhere, len(rows), gap)(rows, times, 0, False)
    longest = int(history.course["longest_outside"][0]) + QUICKEST_TRANSIT // 2
    return max(longest + longest // 2, QUICKEST_TRANSIT)


def _chart(clean: np.ndarray, modes: np.ndarray) -> Chart:
    every = -(-len(clean) // _MAP_POINTS)
    sample = clean[::every]
    counts = np.maximum(np.isfinite(sample).sum(axis=0), 1)
    centre = np.nansum(sample, axis=0) / counts
    offsets = np.nan_to_num(sample - centre)
    scale = np.sqrt((offsets**2).sum(axis=0) / counts)
    scale[scale <= 1e-12 * np.abs(centre)] = np.inf
    components = np.linalg.svd(offsets / scale, full_matrices=False)[2][:2].T
    axes = np.pad(components, ((0, 0), (0, 2 - components.shape[1]))) / scale[:, None]
    return Chart(centre, axes, (offsets @ axes).astype(np.float32), modes[::every].astype(np.int8))


def _budget_notes(options: Options, n_rows: int, span: Duration | None) -> list[str]:
    if span >= options.false_alarm_every if span else n_rows >= options.false_alarm_rows:
        return []
    covered = span or f"{n_rows:,} rows"
    budget = Duration(options.false_alarm_every) if span else f"{options.false_alarm_rows:,} rows"
    return [
        f"The baseline covers {covered!s}, too little to confirm the budget of one false alarm in "
        f"{budget!s}: the limits are extrapolated, and conditions that it missed may raise an alert."
    ]


def _tag_notes(accepted: Accepted, tags: tuple[Any, ...]) -> list[str]:
    remarks = {
        "Not watched, for lack of values in the baseline": np.isnan(accepted.tags["centre"]),
        "Given wide limits, as they wander in the baseline": np.isfinite(accepted.tags["span"]),
    }
    notes = []
    for remark, applies in remarks.items():
        if names := [str(tags[j]) for j in np.flatnonzero(applies.all(axis=0))]:
            more = f" and {len(names) - 5} more" if len(names) > 5 else ""
            notes.append(f"{remark}: {', '.join(names[:5])}{more}.")
    return notes
