"""CDMPDetector beside a PCA chart, river's detectors and a KS test; the paper's figure 7; ablations."""

from collections import Counter
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
from river import drift
from scipy import stats
from scipy.special import comb

from benchmarks.field_peers import pca
from benchmarks.harness import cpu_seconds, data_folder, table
from driftwarden.models.cdmp import regions
from driftwarden.models.cdmp.concepts import ConceptPool
from driftwarden.models.cdmp.detector import CDMPDetector
from driftwarden.schemas.state import pack
from tests.models.signals import HEALTHY, correlated

TEP_ONSET = 160
HIDDEN_FAULTS = (0, 3, 9, 15)


def cdmp(healthy):
    detector = CDMPDetector().fit(healthy)
    return lambda rows: detector.process(rows).active


def pca_chart(healthy, quantile=0.99):
    """T2 and SPE on the components that hold 90% of the variance. Three rows beyond a limit are an alert."""
    charts = pca(healthy, 0.9)
    limits = np.quantile(charts(healthy), quantile, axis=0)
    return lambda rows: _lately((charts(rows) > limits).any(axis=1), 3) == 3


def per_tag(make):
    """One of river's detectors for each standardised tag. Each signal is an alert of 50 rows."""

    def fit(healthy):
        centre, scale = healthy.mean(axis=0), healthy.std(axis=0)
        detectors = [make() for _ in centre]

        def process(rows):
            signals = np.zeros(len(rows), bool)
            for i, row in enumerate(((rows - centre) / scale).tolist()):
                for detector, value in zip(detectors, row, strict=True):
                    detector.update(value)
                    if detector.drift_detected:
                        signals[i] = True
            return _lately(signals, 50) > 0

        process(healthy)
        return process

    return fit


def ks_test(healthy, window=50, every=10):
    """Each tag's last 50 rows against the baseline, every 10 rows, at 1e-5 shared among the tags."""
    ordered = np.sort(healthy, axis=0).T
    limit = stats.kstwobign.isf(1e-5 / len(ordered)) * np.sqrt(1 / window + 1 / len(healthy))

    def process(rows):
        active = np.zeros(len(rows), bool)
        below, up_to = (
            np.array([np.searchsorted(*pair, side) for pair in zip(ordered, rows.T, strict=True)])
            / len(healthy)
            for side in ("left", "right")
        )
        steps = np.arange(window) / window
        for end in range(window, len(rows) + 1, every):
            above = steps + 1 / window - np.sort(up_to[:, end - window : end])
            under = np.sort(below[:, end - window : end]) - steps
            active[end - 1 : end - 1 + every] = max(above.max(), under.max()) > limit
        return active

    return process


METHODS = {
    "CDMP": cdmp,
    "PCA T2/SPE, 99% limits": pca_chart,
    "PCA T2/SPE, limits at the baseline's maximum": lambda healthy: pca_chart(healthy, 1),
    "river ADWIN per tag": per_tag(drift.ADWIN),
    "river Page-Hinkley per tag": per_tag(drift.PageHinkley),
    "KS test per tag": ks_test,
}


def _lately(flags, rows):
    return np.convolve(flags, np.ones(rows, int))[: len(flags)]


def _episodes(active):
    return int((np.diff(np.r_[0, active]) == 1).sum())


@cache
def _tep(name):
    return np.loadtxt(data_folder() / "tep" / f"{name}.dat")


def tennessee_eastman():
    results = []
    for name, fit in METHODS.items():
        runs = [fit(_tep("d00").T)(_tep(f"d{fault:02d}_te")) for fault in range(22)]
        healthy = [runs[0], *(run[:TEP_ONSET] for run in runs[1:])]
        faulty = [run[TEP_ONSET:] for fault, run in enumerate(runs) if fault not in HIDDEN_FAULTS]
        delays = [np.r_[run, True].argmax() + 1 for run in faulty]
        shares = 100 * np.concatenate(healthy).mean(), 100 * np.mean(faulty)
        results.append([name, sum(map(_episodes, healthy)), *shares, np.median(delays), np.mean(delays)])
    table(
        "Tennessee Eastman",
        "Fitted on the 500 healthy training rows. 4,320 healthy test rows, and the 18 faults other than 3, 9 "
        "and 15. Delays are in rows; a false alert that is open at the onset counts as no delay. river's "
        "detectors report moments, so each signal counts as an alert of 50 rows. The PCA chart alerts "
        "after three rows beyond a limit and ends at the first row within, so it counts many short episodes. "
        "Data: Downs and Vogel; Russell, Chiang and Braatz.",
        [
            "Method",
            "False episodes",
            "Healthy in alert, %",
            "Faulty in alert, %",
            "Median delay",
            "Mean delay",
        ],
        results,
    )


def skab():
    folder = data_folder() / "skab"
    frames = [pd.read_csv(path, sep=";") for path in sorted(folder.glob("[ov]*/*.csv"))]
    runs = [frame.iloc[:, 1:9].to_numpy() for frame in frames]
    truth = np.concatenate([frame["anomaly"][400:] > 0 for frame in frames])
    free = pd.read_csv(folder / "anomaly-free" / "anomaly-free.csv", sep=";").iloc[:, 1:9].to_numpy()
    results = []
    for name, fit in METHODS.items():
        active = np.concatenate([fit(run[:400])(run[400:]) for run in runs])
        f1 = 2 * (active & truth).sum() / (active.sum() + truth.sum())
        idle = [100 * fit(free[:rows])(free[rows:]).mean() for rows in (500, 3000)]
        results.append([name, f1, 100 * active[~truth].mean(), 100 * active[truth].mean(), *idle])
    table(
        "SKAB, a real pump",
        "34 labelled runs, each fitted on its first 400 rows. The last two columns are the share in alert of "
        "the one long healthy run, during which the rig warms up, after a baseline of 500 or 3,000 rows. "
        "Data: Katser and Kozitsin.",
        ["Method", "F1", "Healthy in alert, %", "Faulty in alert, %", "Long run, 500", "Long run, 3,000"],
        results,
    )


def quiet():
    sizes = ((50, 1), (150, 52), (500, 52), (2000, 52))
    kinds = HEALTHY | {"memory of 100 rows": lambda *size: correlated(*size, 0.99)}
    results = []
    for kind, make in kinds.items():
        results.append([kind])
        for baseline, tags in sizes:
            runs = (make(100 + seed, baseline + 20_000, tags) for seed in range(5))
            results[-1].append(sum(_episodes(cdmp(rows[:baseline])(rows[baseline:])) for rows in runs))
    table(
        "False episodes on synthetic healthy machines",
        "In 100,000 rows over five machines; the budget is one. Columns are the baseline's rows x tags. "
        "The daily cycle is 240 rows long.",
        ["Machine", *(f"{rows:,} x {tags}" for rows, tags in sizes)],
        results,
    )


def _types(baseline):
    """How many of 20 steps, ramps and repeats of the step end with the right type."""
    right = Counter()
    for seed in range(20):
        rows = correlated(200 + seed, baseline + 7000, 12)
        after = rows[baseline:]
        after[500:1200, :2] += 5
        after[2000:4500, 2:4] += np.linspace(0, 10, 2500).clip(0, 6)[:, None]
        after[5500:6200, :2] += 5
        events = CDMPDetector().fit(rows[:baseline]).process(after).events
        for kind, start, end in (
            ("abrupt", 500, 1200),
            ("incremental", 2000, 4500),
            ("recurrent", 5500, 6200),
        ):
            right[kind] += [event.drift_type for event in events if start <= event.row < end][-1:] == [kind]
    return list(right.values())


def concept_pool():
    results = [[f"With the pool, baseline {rows:,}", *_types(rows)] for rows in (500, 2000)]
    with mock.patch.object(ConceptPool, "recognise", return_value=None):
        results.append(["Without the pool, baseline 2,000", *_types(2000)])
    table(
        "What the concept pool adds",
        "Drifts typed right, of 20 each: a step of 5 deviations in 2 of 12 tags, a ramp to 6 over 1,500 "
        "rows, and the step again. The pool has no part in raising or clearing.",
        ["", "Abrupt", "Incremental", "Recurrent"],
        results,
    )


def fuzzy_density():
    results = []
    for columns, gap in ((2, 4), (8, 5), (8, 8), (30, 8)):
        scores = np.zeros((2, 2))
        for seed in range(20):
            rng, truth = np.random.default_rng(seed), np.repeat([0, 1, 2], [80, 50, 30])
            rows = rng.normal(size=(160, columns)) + gap * np.eye(3, columns)[truth]
            for i, fuzzy in enumerate((True, False)):
                labels = regions.build(regions.allocate(columns, 160, fuzzy=fuzzy), rows)
                counts = pd.crosstab(truth, labels).to_numpy()
                pairs, true, found = (comb(n, 2).sum() for n in (counts, counts.sum(1), counts.sum(0)))
                scores[:, i] += np.array([pairs / found, pairs / true]) / 20
        results.append([f"{columns} columns, {gap} deviations apart", *scores.ravel()])
    table(
        "What the fuzzy density adds",
        "Three Gaussian groups of 80, 50 and 30 rows, 20 seeds. Of the pairs of rows put in one region, "
        "precision is the share from one group; recall is the share of a group's pairs kept together. The "
        "crisp density counts neighbours within a cut-off. [Field](field.md) shows it in the detector.",
        ["Groups", "Precision, fuzzy", "Precision, crisp", "Recall, fuzzy", "Recall, crisp"],
        results,
    )


def _table_1(seed):
    rng, time = np.random.default_rng(seed), np.arange(1, 4001)
    grown = 0.002 * (time - 1250).clip(0, 500)
    second = np.where(time > 2550, 5, 2 + grown) + 0.5 * rng.normal(size=4000)
    return np.where(rng.random(4000) < 0.5, (1 + grown) * rng.normal(size=4000), second)


def _region_buffer(values, capacity):
    """The buffer after each row."""
    space = regions.allocate(1, capacity, 32, width=0.15)
    for value in values.astype(np.float32)[:, None]:
        regions.observe(space, value)
        yield space.points[0, : space.head["members"][0]].copy()


def _ks_buffer(values, capacity, window=100):
    """A second buffer starts at p < 0.05, and replaces the first at p < 0.01."""
    start, warned = 0, None
    for end in range(1, len(values) + 1):
        start = max(start, end - capacity)
        if end % 10 == 0 and end - start >= 2 * window:
            older, newer = np.split(values[start:end], [-window])
            p = stats.ks_2samp(older, newer, method="asymp").pvalue
            warned = (warned or end) if p < 0.05 else None
            if p < 0.01:
                start, warned = warned - 1, None
        yield values[start:end]


def history_kept():
    spans = {"Before": (1000, 1250), "Ramp": (1250, 1750), "Between": (1750, 2550), "Jump": (2550, 3000)}
    results = []
    for name, buffer in (("CDMP's region set", _region_buffer), ("KS test with a reset", _ks_buffer)):
        runs = [list(buffer(_table_1(seed), 1000)) for seed in range(10)]
        sizes = np.array([list(map(len, run)) for run in runs])
        cells = [sizes[:, start:end] for start, end in spans.values()]
        stale = np.mean([100 * np.mean(np.abs(run[2850] - 3) < 0.75) for run in runs])
        results.append([name, *(f"{c.mean():.0f} / {c.min(axis=1).mean():.0f}" for c in cells), stale])
    table(
        "History kept through a drift (the paper's table 1 and figure 7)",
        "The region set that the [classifier](../classifier.md) uses: the detector's regions stay as fitted. "
        "An even mix of N(0, 1) and N(2, 0.5) moves to N(0, 2) and N(3, 0.5) over rows 1,251 to 1,750; at "
        "row 2,551 the second mean jumps to 5. Mean / fewest rows in a buffer of 1,000, over 10 seeds. The "
        "last column is the price: the buffer's share within 0.75 of the old mean, 300 rows after the jump. "
        "It was 48% and should be 6%. The two groups overlap, so the old mean's region still gets rows, "
        "and does not starve.",
        ["Buffer", *(f"{name}, {start + 1:,}-{end:,}" for name, (start, end) in spans.items()), "Stale, %"],
        results,
    )


def _speeds(tags):
    count = 1_000_000 // (tags + 10)
    rows = correlated(1, 500 + count, tags)
    healthy, rest = rows[:500], rows[500:]
    detector, faulty = CDMPDetector(), rest + 8 * (np.arange(tags) == 0)
    fit = cpu_seconds(lambda: detector.fit(healthy))
    batch = cpu_seconds(lambda: detector.process(rest))
    single = cpu_seconds(lambda: [detector.process(rest[i : i + 1]) for i in range(count)])
    episode = cpu_seconds(lambda: detector.process(faulty))
    windows, lists = [drift.ADWIN() for _ in range(tags)], rest.tolist()

    def adwin():
        for row in lists:
            for window, value in zip(windows, row):  # noqa: B905 (a check would slow the peer)
                window.update(value)

    chart = pca_chart(healthy) if tags > 1 else None
    seconds = batch, single, episode, cpu_seconds(adwin), chart and cpu_seconds(lambda: chart(rest))
    size = len(pack("detector", detector.state())) // 1000
    return [tags, 1e3 * fit, *(each and 1e6 * each / count for each in seconds), size]


def speed():
    table(
        "Speed and size",
        "CPU time. Fit is on 500 rows, in ms. The next five columns are microseconds per row.",
        [
            "Tags",
            "Fit",
            "Batch",
            "One row a call",
            "Batch, in an episode",
            "ADWIN per tag",
            "PCA, batch",
            "kB",
        ],
        [_speeds(tags) for tags in (1, 52, 1000)],
    )


if __name__ == "__main__":
    for part in (tennessee_eastman, skab, quiet, concept_pool, fuzzy_density, history_kept, speed):
        part()
