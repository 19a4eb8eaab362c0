"""CDMPClassifier beside MOA and river: the paper's tables 3 and 6, its ablations, and a long run."""

import resource
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import river
from river.forest import ARFClassifier

from benchmarks import moa
from benchmarks.harness import cpu_seconds, data_folder, table
from driftwarden import CDMPClassifier
from driftwarden.simulators import stream
from driftwarden.simulators.scenario import Drift, Hyperplane, RandomTree, Scenario, Sea

ROWS, NOISE_ROWS = 50_000, 20_000
OURS, RIVER = "CDMP", "river ARF"
LEARNERS = [OURS, *(f"MOA {name}" for name in moa.LEARNERS), RIVER]
ABLATIONS = {
    "Whole": {},
    "Crisp regions (CDMP-F)": {"regions": "crisp"},
    "No regions": {"regions": None},
    "No pool (CDMP-H)": {"pool_size": 0},
    "No linear model": {"linear": False},
}


def simulated(kind, rows, concepts, **options):
    """The concepts follow each other abruptly, at even gaps."""
    drifts = tuple(Drift(at=rows * n // len(concepts), concept=concepts[n]) for n in range(1, len(concepts)))
    return generated(kind("stream", length=rows, drifts=drifts, **options))


def generated(machine):
    blocks = list(stream(Scenario((machine,), seed=1)))
    labels = np.hstack([block.labels for block in blocks])
    return np.vstack([block.values for block in blocks]), pd.factorize(labels)[0]


def recorded(name, rows=None):
    frame = pd.read_csv(data_folder() / "streams" / f"{name}.csv.gz", nrows=rows)
    return np.ascontiguousarray(frame.iloc[:, :-1], float), pd.factorize(frame.iloc[:, -1])[0]


def streams():
    """Each name gives the rows, the labels, and the ceiling that the label noise sets."""
    turning = Hyperplane("stream", length=ROWS, drifts=(Drift(at=0, type="incremental", concept=1),))
    return {
        "SEA, 9 drifts": (*simulated(Sea, ROWS, range(10)), 90),
        "SEA, 3 drifts": (*simulated(Sea, ROWS, range(4)), 90),
        "SEA, one return": (*simulated(Sea, ROWS, (0, 1, 0)), 90),
        "Hyperplane": (*generated(turning), 95),
        "Random tree, 15 drifts": (*simulated(RandomTree, 2 * ROWS, [0, 1, 2, 3] * 4), 100),
        "Covertype": (*recorded("covtype", ROWS), None),
        "Electricity": (*recorded("elec2"), None),
        "Poker replica": (*recorded("poker_replica", ROWS), None),
    }


def ours(X, y, **options):
    """Accuracy in percent, and CPU seconds."""
    predicted = []
    seconds = cpu_seconds(lambda: predicted.append(CDMPClassifier(**options).predict_learn(X, y)))
    return 100 * np.mean(predicted[0] == y), seconds


def row_by_row(model, X, y):
    keys, hits = [f"x{column}" for column in range(X.shape[1])], []
    rows = [dict(zip(keys, row, strict=True)) for row in X.tolist()]

    def work():
        for row, label in zip(rows, y.tolist(), strict=True):
            hits.append(model.predict_one(row) == label)
            model.learn_one(row, label)

    seconds = cpu_seconds(work)
    return 100 * np.mean(hits), seconds


def side_by_side(X, y):
    with tempfile.TemporaryDirectory() as folder:
        peers = {f"MOA {name}": result for name, result in moa.prequential(X, y, Path(folder)).items()}
    return {OURS: ours(X, y), **peers, RIVER: row_by_row(ARFClassifier(n_models=10, seed=0), X, y)}


def accuracies(results, y):
    return [*(f"{results[name][0]:.2f}" for name in LEARNERS), f"{100 * np.mean(y[1:] == y[:-1]):.2f}"]


def accuracy_and_speed(cases):
    results = {name: side_by_side(X, y) for name, (X, y, _) in cases.items()}
    table(
        "Accuracy (the paper's table 3)",
        f"Percent of rows predicted rightly before they are learned. MOA is {moa.VERSION} and river "
        f"{river.__version__}. Each forest has 10 trees and its default settings, with one seed. The streams "
        "are shorter than the paper's, and the recorded ones are their first rows.",
        ["Stream", "Rows", *LEARNERS, "Repeat the last label", "Noise ceiling"],
        [[name, len(y), *accuracies(results[name], y), ceiling] for name, (_, y, ceiling) in cases.items()],
    )
    rows = []
    for name, (X, y, _) in cases.items():
        seconds = {learner: result[1] for learner, result in results[name].items()}
        single = row_by_row(CDMPClassifier(), X, y)[1]
        rates = [round(len(y) / time / 1000, 1) for time in (*seconds.values(), single)]
        rows.append(
            [name, *rates, round(seconds[RIVER] / seconds[OURS], 1), round(seconds[RIVER] / single, 1)]
        )
    table(
        "Speed",
        "Thousand rows per CPU second in those runs. MOA's time is its own count, which includes reading its "
        "file. CDMP takes the stream in one call; row by row it takes dicts, as river does.",
        ["Stream", *LEARNERS, "CDMP row by row", "Times river", "Row by row, times river"],
        rows,
    )


def noise():
    rows = []
    for percent in range(5, 35, 5):
        X, y = simulated(Sea, NOISE_ROWS, (0, 1), noise=percent / 100)
        rows.append([percent, *accuracies(side_by_side(X, y), y), 100 - percent])
    table(
        "Label noise (the paper's table 6)",
        f"Accuracy in percent on {NOISE_ROWS:,} rows of SEA with one drift and a share of labels flipped.",
        ["Noise, %", *LEARNERS, "Repeat the last label", "Noise ceiling"],
        rows,
    )


def ablations(cases):
    def mean_accuracy(X, y, options):
        return f"{np.mean([ours(X, y, seed=seed, **options)[0] for seed in range(3)]):.2f}"

    table(
        "What each part adds",
        "Accuracy in percent with one part changed, as the mean of three seeds.",
        ["Stream", *ABLATIONS],
        [
            [name, *(mean_accuracy(X, y, one) for one in ABLATIONS.values())]
            for name, (X, y, _) in cases.items()
        ],
    )


def persistence():
    rng, rows = np.random.default_rng(0), []
    for run in (2, 10, 100):
        X, y = rng.random((NOISE_ROWS, 5)), np.cumsum(rng.random(NOISE_ROWS) < 1 / run) % 2
        peer = row_by_row(ARFClassifier(n_models=10, seed=0), X, y)[0]
        rows.append(
            [run, *(f"{value:.1f}" for value in (ours(X, y)[0], peer, 100 * np.mean(y[1:] == y[:-1])))]
        )
    table(
        "Labels that come in runs",
        f"Accuracy in percent on {NOISE_ROWS:,} rows of two classes whose features are pure noise. All that "
        "is above 50 comes from following the recent labels.",
        ["Mean rows in a run", OURS, RIVER, "Repeat the last label"],
        rows,
    )


def long_run():
    rng, model, rows = np.random.default_rng(0), CDMPClassifier(), []
    for part in range(1, 6):
        seconds = 0.0
        for _ in range(100):
            X, (a, b, c) = rng.random((20_000, 10)), rng.permutation(10)[:3]
            y = ((X[:, a] > X[:, b]) + (X[:, c] > rng.random()) * 1 + (rng.random(len(X)) < 0.05)) % 3
            seconds += cpu_seconds(lambda X=X, y=y: model.learn(X, y))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        rows.append([2_000_000 * part, round(2000 / seconds), round(peak, 1), model.counts["pooled"]])
    table(
        "Ten million rows",
        "Ten features, three classes, 5% noise and a new concept every 20,000 rows. Memory is the peak of "
        "the whole process, libraries included.",
        ["Rows", "Thousand rows per CPU second", "Peak memory, MB", "Trees in the pool"],
        rows,
    )


def main():
    ours(*simulated(RandomTree, 4000, (0, 1)))  # compiles
    long_run()  # first, so that the peak memory is its own
    cases = streams()
    accuracy_and_speed(cases)
    noise()
    ablations(cases)
    persistence()


if __name__ == "__main__":
    main()
