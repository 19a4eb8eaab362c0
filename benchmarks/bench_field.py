"""The pipeline on months of real machines, beside three peers; what its regions add; the cost of a fit."""

import math
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.cluster import kmeans_plusplus

from benchmarks.field_peers import AUTOENCODER, PEERS, at_its_best
from benchmarks.field_trials import UNTOUCHED, figures, gas_turbine, six_machines, water_network
from benchmarks.harness import cpu_seconds, table
from driftwarden.models.cdmp import partition
from driftwarden.models.cdmp.detector import CDMPDetector
from driftwarden.pipeline.inputs import recordings
from driftwarden.pipeline.run import run_pipeline
from driftwarden.pipeline.settings import read_settings
from driftwarden.schemas.times import DAY
from driftwarden.simulators import stream
from driftwarden.simulators.scenario import Compressor, Scenario

HEADER = ["In alert, %", "Raises a month", "Mild found", "Gross found"]
METHOD = f"""\
Two wind turbines (ENGIE's La Haute Borne, every 10 minutes), a transformer (Zhou and others, hourly) and
three district-heating substations (XAI4HEAT, University of Niš, mostly hourly) are watched for up to 490
days after their baseline. The recordings have no failure log, so time in alert is what an operator would
see, and no proof of false alarms. Every eight weeks a fault of two weeks is added to one tag, mild in one
copy and gross in another: 20% or 50% less power, oil 30 or 60 K hotter, and return water 5 or 15 K hotter.
driftwarden's defaults were chosen with these machines in view.

**driftwarden** runs as `run` does, with default settings. It has found a fault if an alert names the tag
first or second while the fault lasts, and none does in the untouched copy.

**A peer** need not name the tag: it has found a fault if any row is in alert that is not in the untouched
copy. Its signals are smoothed over 1, 6, 24 or 96 hours, and it is in alert while one is above a multiple
of its 99th percentile in the baseline. Each table gives the variant, smoothing and multiple that, with
hindsight, find most faults in no more time in alert than driftwarden's, rounded up to a whole per cent. One
setting serves all the machines of a table.

| Peer | Signals |
| --- | --- |
| EnergyFaultDetector {AUTOENCODER.split("==")[1]} | Its quick-start settings with layers of 64 and 32 and \
20 epochs, as a plain or a conditional autoencoder: its anomaly score, or each tag's reconstruction error |
| Gradient boosting | scikit-learn's, for each tag: the residual given all other tags or the conditions \
alone, with two moving averages of the conditions |
| PCA chart | T2 and SPE, with 80%, 90% or 99% of the variance kept |
"""


def drift_alerts(trial):
    """Those of each copy, each of which is an asset."""
    start, end = trial.times[0].isoformat(), trial.times[trial.healthy - 1] + pd.Timedelta(seconds=1)
    overrides = {"drift.baseline": f"{start}..{end.isoformat()}", "drift.conditions": trial.conditions}
    settings = read_settings(overrides=overrides)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.parquet"
        pd.concat(trial.copies, names=["asset"]).reset_index().to_parquet(path)
        alerts = run_pipeline(recordings([path], settings), settings, Path(folder) / "out", cores=1).alerts
    return {copy: [a for a in alerts if (a.asset, a.kind) == (copy, "drift")] for copy in trial.copies}


def watched(trial):
    """Whether each row of each copy is in alert, and the faults found in each."""
    active, told = {}, {}
    for copy, alerts in drift_alerts(trial).items():
        active[copy], naming = np.zeros((2, len(trial.times)), bool)
        for alert in alerts:
            row, is_open = trial.times.searchsorted(alert.time, "right") - 1, alert.state != "cleared"
            active[copy][row:] = is_open
            naming[row] |= is_open and trial.tag in (None, *(tag.name for tag in alert.tags[:2]))
        told[copy] = np.array([naming[rows].any() for rows in trial.faults])
    anyway = told.pop(UNTOUCHED)
    return active, [(own & ~anyway).sum() for own in told.values()] or [anyway.sum()]


def ours(trials, runs=None):
    return figures(trials, *zip(*(runs or map(watched, trials)), strict=True))


def cells(own):
    found = [f"{count} of {own.faults} ({count / own.faults:.0%})" for count in own.found]
    return [round(own.in_alert, 1), round(own.raises, 2), *found]


def compare(title, method, trials, header=HEADER):
    runs = list(map(watched, trials))
    own = ours(trials, runs)
    rows = [["driftwarden", *cells(own), "defaults"]]
    for name, peer in PEERS.items():
        best, setting = at_its_best(peer, trials, max(math.ceil(own.in_alert), 1))
        rows.append([name, *cells(best), setting])
    table(title, method, ["Method", *header, "Setting"], rows)
    return runs


def real_machines():
    year = six_machines(365)
    method = "The conditions are the wind and weather, the loads, and the weather and setpoint."
    runs = compare("A year's baseline, with conditions", method, year)
    rows = [[trial.name, *cells(ours([trial], [run]))] for trial, run in zip(year, runs, strict=True)]
    table("Each machine", "driftwarden in that run.", ["Machine", *HEADER], rows)
    plain = [trial._replace(conditions=[]) for trial in year]
    compare(
        "A year's baseline, with no conditions named", "Load and weather are watched like any tag.", plain
    )
    compare("60 days' baseline, with conditions", "Most seasons are new to the baseline.", six_machines(60))
    return ours(year, runs)


def regions(whole):
    peaks = partition._centres
    changes = {
        "Crisp density peaks": {"_centres": lambda rows, count, _: peaks(rows, count, False)},
        "k-means++": {"_centres": lambda rows, count, _: kmeans_plusplus(rows, count, random_state=0)[0]},
        "Random rows": {
            "_centres": lambda rows, count, _: np.random.default_rng(0).permutation(rows)[:count]
        },
        "None: one region": {"MOST_REGIONS": 1},
    }
    rows = [["Fuzzy density peaks", *cells(whole)]]
    for name, change in changes.items():
        with mock.patch.multiple(partition, **change):
            rows.append([name, *cells(ours(six_machines(365)))])
    table(
        "What the regions add",
        "A year's baseline with conditions, as the regions' first centres are chosen in other ways. With "
        "k-means++ or random rows the regions are a plain Gaussian mixture. Each has one seed, so a few "
        "faults more or less mean little.",
        ["Centres", *HEADER],
        rows,
    )


def other_kinds():
    compare(
        "A gas turbine",
        "Hourly means (Kaya, Tüfekci and Uzun), with a year's baseline, and weather and load as conditions. "
        "The compressor's discharge pressure is lowered by 2% or 6%. The turbine itself changes from year to "
        "year. The defaults were not tuned to these faults.",
        [gas_turbine()],
    )
    compare(
        "A water network",
        "BATADAL (Taormina and others) is simulated: a healthy year of 43 tags, then 14 attacks. No "
        "conditions are named, and any alert during an attack finds it. Time in alert leaves out the attacks "
        "and the two days after each.",
        [water_network()],
        [*HEADER[:2], "Attacks found"],
    )


def fitting():
    blocks = list(stream(Scenario((Compressor("a", length="365d"),))))
    times, values = np.concatenate([b.times for b in blocks]), np.vstack([b.values for b in blocks])
    rng, more = np.random.default_rng(0), 50 - values.shape[1]
    mixed = values / values.std(axis=0) @ rng.normal(size=(values.shape[1], more))
    values = np.c_[values, mixed + rng.normal(0, 0.2, mixed.shape)]
    tags, rows = [*blocks[0].tags, *map(str, range(more))], []
    for conditions in (Compressor.conditions, ()):
        detector = CDMPDetector(conditions=conditions)
        seconds = min(cpu_seconds(lambda own=detector: own.fit(values, times, tags)) for _ in range(2))
        watching = cpu_seconds(lambda own=detector: own.process(values, times + 365 * DAY))
        rows.append([len(conditions), len(detector.baseline.regions.shares), seconds, len(times) / watching])
    table(
        "The cost of a year's baseline",
        f"{len(times):,} rows of 50 tags: the simulated compressor's own, and noisy mixtures of them.",
        ["Conditions", "Regions", "Fit, CPU-seconds", "Rows watched per CPU-second"],
        rows,
    )


if __name__ == "__main__":
    print(METHOD)
    regions(real_machines())
    other_kinds()
    fitting()
