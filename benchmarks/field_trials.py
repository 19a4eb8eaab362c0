"""The recordings of bench_field, the faults that are added to them, and how a method is scored."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.harness import data_folder

DAY = pd.Timedelta(days=1)
WATCHED, FAULT_LASTS, FAULT_EVERY = 490 * DAY, 14 * DAY, 56 * DAY
UNTOUCHED = "untouched"


class Trial(NamedTuple):
    """Copies of one recording, which differ only in `tag`, and only during `faults`."""

    name: str
    copies: dict[str, pd.DataFrame]  # indexed by time
    healthy: int  # the first rows, which are the baseline
    conditions: list[str]
    faults: list[slice]  # of rows
    calm: np.ndarray  # the rows on which time in alert is measured
    tag: str | None = None  # None if the faults are the recording's own
    angles: tuple[str, ...] = ()  # only the peers are told

    @property
    def times(self):
        return self.copies[UNTOUCHED].index


class Figures(NamedTuple):
    in_alert: float  # per cent, as a mean over the machines
    raises: float  # a month
    found: list[int]  # for each size of fault
    faults: int


def figures(trials, actives, found=None):
    """`actives` has, for each trial, whether each row of each copy is in alert."""
    shares, rates = [], []
    for trial, active in zip(trials, actives, strict=True):
        own = active[UNTOUCHED]
        months = np.diff(trial.times.values)[trial.calm[1:]].clip(max=DAY.to_numpy()).sum() / (30 * DAY)
        shares.append(100 * own[trial.calm].mean())
        rates.append((own[1:] & ~(own & trial.calm)[:-1] & trial.calm[1:]).sum() / months)
    found = np.sum(found or list(map(_noticed, trials, actives)), axis=0).tolist()
    return Figures(np.mean(shares), np.mean(rates), found, sum(len(trial.faults) for trial in trials))


def _noticed(trial, active):
    """The faults with a row in alert that would not be without them."""
    extra = [own & ~active[UNTOUCHED] for copy, own in active.items() if copy != UNTOUCHED]
    return [sum(own[rows].any() for rows in trial.faults) for own in extra or [active[UNTOUCHED]]]


@cache
def _recording(name):
    path = data_folder() / "field" / name
    frame = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    times = pd.to_datetime(frame.pop("time" if "time" in frame else "date"), utc=True)
    frame = frame.set_index(times.rename("time")).astype(float)
    return frame[~frame.index.duplicated()]


def _with_faults(name, frame, days, conditions, tag, sizes, angles=()):
    """`sizes` are the mild and the gross fault, each a factor and an offset."""
    end = frame.index[0].normalize() + days * DAY
    frame = frame[frame.index < end + WATCHED]
    times, usual = frame.index, FAULT_LASTS / frame.index.diff().median()
    starts = pd.date_range(times[times >= end][0] + FAULT_LASTS, times[-1] - FAULT_LASTS, freq=FAULT_EVERY)
    faults = [times.slice_indexer(start, start + FAULT_LASTS) for start in starts]
    faults = [rows for rows in faults if rows.stop - rows.start > usual / 2]
    copies, faulty = {UNTOUCHED: frame}, np.isin(np.arange(len(frame)), np.r_[tuple(faults)])
    for copy, (factor, offset) in zip(("mild", "gross"), sizes, strict=True):
        copies[copy] = frame.assign(**{tag: frame[tag].mask(faulty, factor * frame[tag] + offset)})
    return Trial(name, copies, int((times < end).sum()), conditions, faults, times >= end, tag, angles)


def six_machines(days):
    trials = []
    for name in ("R80711", "R80721"):
        frame, angles = _recording(f"wind_{name}.parquet"), ("Wa_avg", "Ya_avg")
        conditions, sizes = ["Ws_avg", "Ot_avg", *angles, "Va_avg"], [(0.8, 0), (0.5, 0)]
        trials.append(_with_faults(f"Wind turbine {name}", frame, days, conditions, "P_avg", sizes, angles))
    frame = _recording("ETTh1.csv.gz")
    trials.append(_with_faults("Transformer", frame, days, list(frame)[:-1], "OT", [(1, 30), (1, 60)]))
    for name in ("L4", "L8", "L12"):
        frame = _recording(f"heating_{name}.parquet").loc["2021-09-01":"2023-12-30"].drop(columns="e")
        conditions, sizes = ["t_amb", "t_ref"], [(1, 5), (1, 15)]
        trials.append(_with_faults(f"Substation {name}", frame, days, conditions, "t_ret_prim", sizes))
    return trials


def gas_turbine():
    frame, conditions = _recording("gas_turbine.parquet"), ["AT", "AP", "AH", "TEY"]
    return _with_faults("Gas turbine", frame, 365, conditions, "CDP", [(0.98, 0), (0.94, 0)])


def water_network():
    """Its later files have two decimals, so the first is rounded too. The tanks need two days to recover."""
    frame = _recording("water_network.parquet").round(2)
    attacks = pd.read_csv(data_folder() / "field" / "water_network_attacks.csv", parse_dates=["start", "end"])
    calm, faults = frame.index.year >= 2016, []
    healthy = int((~calm).sum())
    for start, end in zip(attacks["start"], attacks["end"], strict=True):
        faults.append(frame.index.slice_indexer(start, end))
        calm[frame.index.slice_indexer(start, end + 2 * DAY)] = False
    return Trial("Water network", {UNTOUCHED: frame}, healthy, [], faults, calm)
