"""The peers of bench_field. Each gives signals for every row, in a few variants; `at_its_best` sets alerts.

A peer's function takes the rows of all copies, one copy after another, and gives rows x signals.
"""

import hashlib
import inspect
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from platformdirs import user_cache_path
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import cross_val_predict

from benchmarks.field_trials import UNTOUCHED, figures
from benchmarks.harness import peer_python

AUTOENCODER = "energy-fault-detector==0.8.1"
SCRIPT = Path(__file__).with_name("field_autoencoder.py")
HOURS = (1, 6, 24, 96)  # of smoothing
THRESHOLDS = np.geomspace(0.5, 200, 124)  # 5% apart


def autoencoder(rows, trial):
    with tempfile.TemporaryDirectory() as folder:
        rows.to_csv(Path(folder) / "rows", index=False)
        facts = json.dumps([trial.healthy, trial.conditions, trial.angles])
        command = [peer_python(AUTOENCODER), "-I", SCRIPT, "rows", "signals.npz", facts]
        subprocess.run(command, check=True, cwd=folder, stdout=sys.stderr)
        return dict(np.load(Path(folder) / "signals.npz"))


def boosting(rows, trial):
    """Each tag's residual. The baseline's own are from four held-out stretches."""
    given = rows[trial.conditions]
    lagged = [given.ewm(span=span).mean().add_suffix(f" {span}") for span in (8, 64) if trial.conditions]
    variants = {"from all other tags": pd.concat([rows, *lagged], axis=1)}
    if trial.conditions:
        variants["from the conditions"] = pd.concat([given, *lagged], axis=1)
    return {
        name: np.column_stack(
            [
                _residuals(inputs.drop(columns=tag, errors="ignore"), rows[tag].to_numpy(), trial.healthy)
                for tag in rows.columns.difference(trial.conditions)
            ]
        )
        for name, inputs in variants.items()
    }


def _residuals(inputs, values, healthy):
    known = np.flatnonzero(np.isfinite(values[:healthy]))
    if len(known) < healthy / 4:
        return np.zeros(len(values))
    inputs = inputs.loc[:, inputs[:healthy].notna().mean() > 0.5].to_numpy()
    model = HistGradientBoostingRegressor(random_state=0)
    expected = model.fit(inputs[known], values[known]).predict(inputs)
    expected[known] = cross_val_predict(model, inputs[known], values[known], cv=4)
    return values - expected


def pca_chart(rows, trial):
    turned = np.radians(rows[list(trial.angles)].to_numpy())
    values = np.c_[rows.drop(columns=list(trial.angles)), np.sin(turned), np.cos(turned)]
    values = values[:, pd.DataFrame(values[: trial.healthy]).std() > 0]
    values = np.where(np.isnan(values), np.nanmean(values[: trial.healthy], axis=0), values)
    return {f"{kept:.0%} kept": pca(values[: trial.healthy], kept)(values) for kept in (0.8, 0.9, 0.99)}


def pca(healthy, kept):
    """Gives rows' T2 and SPE, on the components that hold this share of the variance."""
    centre, scale = healthy.mean(axis=0), healthy.std(axis=0)
    variances, axes = np.linalg.eigh(np.corrcoef(healthy.T))
    main = np.cumsum(variances) > (1 - kept) * variances.sum()

    def charts(rows):
        squares = ((rows - centre) / scale @ axes) ** 2
        return np.c_[(squares[:, main] / variances[main]).sum(axis=1), squares[:, ~main].sum(axis=1)]

    return charts


PEERS = {"EnergyFaultDetector": autoencoder, "Gradient boosting": boosting, "PCA chart": pca_chart}


def signals(peer, trial):
    """Kept between runs, for as long as the rows and the peers' code stay the same."""
    rows = pd.concat(trial.copies.values())
    code = [inspect.getsource(part) for part in (peer, _residuals, pca)], SCRIPT.read_text(), AUTOENCODER
    facts = repr((code, trial.healthy, trial.conditions, trial.angles)).encode() + rows.to_numpy().tobytes()
    path = user_cache_path("driftwarden") / "bench-field" / f"{hashlib.sha256(facts).hexdigest()[:16]}.npz"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, **{name: own.astype(np.float32) for name, own in peer(rows, trial).items()})
    return dict(np.load(path))


def at_its_best(peer, trials, allowance):
    """The figures and setting that find most faults within a time in alert, or else come nearest to it."""
    variants, results = [signals(peer, trial) for trial in trials], []
    for variant in variants[0]:
        for hours in HOURS:
            scores = [
                _scores(own[variant], trial, hours) for own, trial in zip(variants, trials, strict=True)
            ]
            for threshold in THRESHOLDS:
                actives = [{copy: score > threshold for copy, score in own.items()} for own in scores]
                results.append((figures(trials, actives), f"{variant}; {hours} h; {threshold:.2f}"))
    return min(
        results, key=lambda one: (max(one[0].in_alert, allowance), -sum(one[0].found), one[0].in_alert)
    )


def _scores(all_signals, trial, hours):
    """For each copy, the largest smoothed signal, in units of its 99th percentile in the baseline."""
    halflife = pd.Timedelta(hours=hours) * np.log(2)
    sizes = {
        copy: pd.DataFrame(own).ewm(halflife=halflife, times=trial.times).mean().abs().fillna(0).to_numpy()
        for copy, own in zip(trial.copies, np.split(all_signals, len(trial.copies)), strict=True)
    }
    usual = np.quantile(sizes[UNTOUCHED][: trial.healthy], 0.99, axis=0) + 1e-9  # only these are held out
    return {copy: (own / usual).max(axis=1) for copy, own in sizes.items()}
