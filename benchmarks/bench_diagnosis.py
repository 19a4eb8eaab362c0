"""CP-KerNN on Tennessee Eastman: the paper's tables, a new run of the plant, unknown faults, and speed."""

import warnings
from functools import cache

import numpy as np
from crepes import WrapClassifier
from mapie.classification import SplitConformalClassifier
from online_cp import ConformalNearestNeighboursClassifier
from sklearn.ensemble import RandomForestClassifier

from benchmarks.bench_vibration import case_western
from benchmarks.harness import cpu_seconds, data_folder, table
from driftwarden import CPKerNN
from driftwarden.models.features import fit_features
from driftwarden.models.kernn.conformal_kernel import class_width, gaussian, optimise, separability
from driftwarden.models.kernn.parts import Parts
from driftwarden.schemas.records import Rows
from driftwarden.stages.diagnosis.faults import Faults, FaultsState
from driftwarden.stages.diagnosis.model import FaultModel
from driftwarden.stages.diagnosis.settings import DiagnosisSettings
from driftwarden.stages.settings import Severities

FIVE, ALL = (0, 1, 4, 10, 11), tuple(range(22))
INVISIBLE = (3, 9, 15)
ONSET = 160
LEVELS = (0.8, 0.95, 0.99)
EUCLIDEAN = ((0.003, 0.0),)
GAUSSIAN = ((0.1, 0.0), (0.4, 0.0))
OPTIMISED = ((0.1, 2.0), (0.4, 0.5), (0.4, 2.0))


def name(fault):
    return f"idv{fault:02d}" if fault else "normal"


@cache
def tep(fault, suffix=""):
    rows = np.loadtxt(data_folder() / "tep" / f"d{fault:02d}{suffix}.dat")
    return np.ascontiguousarray(rows if rows.shape[1] == 52 else rows.T)


def stack(faults, suffix="", skip=0):
    runs = [tep(fault, suffix)[skip:] for fault in faults]
    lengths = [len(rows) for rows in runs]
    return np.vstack(runs), np.repeat([name(fault) for fault in faults], lengths), np.repeat(faults, lengths)


def shuffled(seed):
    X, y, _ = stack(FIVE, "_te", ONSET)
    order = np.random.default_rng(seed).permutation(len(y))
    return X[order[:2400]], y[order[:2400]], X[order[2400:]], y[order[2400:]]


def rates(sets, classes, y):
    """Coverage, and the certain, favourite and empty rates, in percent."""
    covered, sizes = (sets & (classes == y[:, None])).any(axis=1), sets.sum(axis=1)
    return 100 * np.mean([covered, sizes == 1, covered & (sizes == 1), sizes == 0], axis=1)


def paper_rates(parts, seeds):
    """Levels x rates."""
    results = []
    for seed in seeds:
        X, y, test, truth = shuffled(seed)
        model = CPKerNN(seed, parts=parts).fit(X, y)
        p_values = model.p_values(test)
        results.append([rates(p_values > 1 - level, model.classes_, truth) for level in LEVELS])
    return np.mean(results, axis=0).round(1)


def paper_table_3():
    X, y, test, truth = shuffled(0)
    rows = [["The paper", "training", 0.42, 0.51, 0.55], ["The paper", "other", 0.28, 0.44, 0.48]]
    for title, metric in (("Standardised tags", False), ("Learned metric", True)):
        model = CPKerNN(parts=Parts(metric=metric, k=1, gammas=EUCLIDEAN)).fit(X, y)
        offline = model._exact.members[~model._exact.members["scored"]]
        points, labels = np.array(offline["point"]), offline["label"]
        others = np.searchsorted(model.classes_, truth)
        width, size = class_width(points, labels), points.shape[1]
        shapes = (
            gaussian(size, 1e-4 / width),
            gaussian(size, 0.1 / width),
            optimise(points, labels, 0.1 / width, 2 / width),
        )
        for part, sample in (
            ("training", (points, labels)),
            ("other", (model._exact.locate(test, others)[0], others)),
        ):
            pairs = [separability(*sample, shape) for shape in shapes]
            rows.append([title, part, *(f"{j.mean():.3f} ({j.min():.3f})" for j in pairs)])
    table(
        "Class separability (the paper's table 3)",
        "`J`, averaged over the pairs of classes, and for the worst pair in brackets. The paper does not "
        "say how it scales tags or combines pairs, so only the trend is comparable.",
        ["Space", "Rows", "Euclidean", "Base kernel", "Optimised kernel"],
        rows,
    )


def paper_table_5():
    published = ([80.97, 79.44, 71.26, 13.21], [94.65, 91.75, 84.57, 2.65], [98.23, 70.64, 62.45, 1.33])
    rows = []
    for level, theirs, ours in zip(LEVELS, published, paper_rates(Parts(), range(5)), strict=True):
        rows += [[f"{level:.0%}", "The paper", *theirs], [f"{level:.0%}", "driftwarden", *ours]]
    table(
        "Shuffled rows (the paper's table 5)",
        "Normal and faults 1, 4, 10 and 11 from the public test files: 2,400 rows to train and 1,600 to "
        "test, shuffled as in the paper, mean of 5 seeds, in percent. The paper ran its own simulation. "
        "Certain: one class in the set. Favourite: that class is right.",
        ["Confidence", "Method", "Coverage", "Certain", "Favourite", "Empty"],
        rows,
    )


def paper_tables_6_and_7():
    ks, rows = (1, 3, 5, 9, 19, 51, 99), []
    published = {
        "Euclidean": [68.76, 63.89, 76.26, 77.78, 78.56, 78.96, 76.00, 72.14, 70.00],
        "Base kernel": [69.87, 66.34, 85.78, 81.35, 81.89, 80.46, 80.08, 75.37, 74.89],
        "Optimised kernel": [79.44, 70.64, 91.75, 87.75, 86.64, 86.02, 81.45, 78.89, 76.59],
    }
    for (space, theirs), gammas in zip(published.items(), (EUCLIDEAN, GAUSSIAN, OPTIMISED), strict=True):
        rows.append([space, "The paper", *theirs])
        for title, metric in (("Standardised tags", False), ("Learned metric", True)):
            certain = [paper_rates(Parts(metric=metric, k=k, gammas=gammas), [0])[:, 1] for k in ks]
            rows.append([space, title, certain[0][0], certain[0][2], *(rate[1] for rate in certain)])
    table(
        "What the kernel and the metric add (the paper's tables 6 and 7)",
        "The certain rate on the same shuffled rows, one seed, at 95% confidence unless said.",
        ["Space", "Base", "k = 1, 80%", "k = 1, 99%", *(f"k = {k}" for k in ks)],
        rows,
    )


def forest_peers(X, y, calibrating, test):
    """The sets of crepes and MAPIE around one forest."""
    forest = RandomForestClassifier(100, max_samples=min(2000, (~calibrating).sum()), random_state=0)
    crepes = WrapClassifier(forest)
    crepes.fit(X[~calibrating], y[~calibrating])
    crepes.calibrate(X[calibrating], y[calibrating], seed=0)
    mapie = SplitConformalClassifier(forest, confidence_level=0.95).conformalize(
        X[calibrating], y[calibrating]
    )
    return {"crepes": crepes.predict_p(test) > 0.05, "MAPIE": mapie.predict_set(test)[1][:, :, 0]}


def online_cp(X, y, rows=600):
    peer, kept = (
        ConformalNearestNeighboursClassifier(rnd_state=0),
        np.random.default_rng(0).permutation(len(y))[:rows],
    )
    centre, scale = X.mean(axis=0), X.std(axis=0)
    peer.learn_initial_training_set((X[kept] - centre) / scale, np.unique(y, return_inverse=True)[1][kept])
    classes = range(len(set(y)))

    def p_values(row):
        found = peer.predict((row - centre) / scale, return_p_values=True)[1]
        return [found[label] for label in classes]

    return p_values


def on_a_new_run(faults):
    X, y, runs = stack(faults)
    test, truth, test_runs = stack(faults, "_te")
    faulty, classes, results = np.arange(len(truth)) % 960 >= ONSET, np.unique(y), {}

    def enter(title, sets, rows=faulty):
        results[title] = rates(sets, classes, truth[rows])[[0, 2]].round(1).tolist()

    for title, model in {
        "driftwarden": CPKerNN(),
        "... with per-class validity": CPKerNN(per_class=True),
        "... never optimising the kernel": CPKerNN(parts=Parts(gammas=EUCLIDEAN)),
        "... always optimising the kernel": CPKerNN(parts=Parts(gammas=OPTIMISED[:2])),
        "... without time features": CPKerNN(parts=Parts(time_features=False)),
        "... without the learned metric": CPKerNN(parts=Parts(metric=False, gammas=EUCLIDEAN)),
    }.items():
        enter(title, model.fit(X, y, runs).predict_set(test, test_runs)[faulty])
    enter("... without `runs`", CPKerNN().fit(X, y).predict_set(test[faulty]))
    order = np.random.default_rng(0).permutation(len(y))
    enter("... without `runs`, and shuffled", CPKerNN().fit(X[order], y[order]).predict_set(test[faulty]))

    tables = [tep(fault) for fault in faults]
    features, rich = fit_features(tables, np.ones(52, bool), np.arange(500), 480, np.arange(len(y)))
    rich_test = np.vstack(
        [features.transform(tep(fault, "_te"), features.new_trail(), False) for fault in faults]
    )
    at_random = np.random.default_rng(0).random(len(y)) < 0.25
    last_quarter = np.concatenate([np.arange(len(rows)) >= 0.75 * len(rows) for rows in tables])
    for title, rows, others, calibrating in (
        ("raw rows", X, test, at_random),
        ("our features", rich, rich_test, at_random),
        ("our features, calibrated on each run's last quarter", rich, rich_test, last_quarter),
    ):
        for peer, sets in forest_peers(rows, y, calibrating, others[faulty]).items():
            enter(f"{peer}, {title}", sets)
    sample = np.flatnonzero(faulty)[:: faulty.sum() // 110]
    for title, rows, others in (("raw rows", X, test), ("our features", rich, rich_test)):
        enter(f"online-cp, {title}", np.array(list(map(online_cp(rows, y), others[sample]))) > 0.05, sample)
    return results


def new_run():
    five, everything = on_a_new_run(FIVE), on_a_new_run(ALL)
    table(
        "A new run of the plant",
        "Trained on the `dNN.dat` files and tested on the faulty rows of `dNN_te.dat`, at 95% confidence, in "
        "percent. Faults 3, 9 and 15 can hardly be told from normal, which puts the ceiling of the favourite "
        "rate near 82 for 22 classes. crepes and MAPIE wrap a forest of 100 trees, each on 2,000 rows "
        "at most. online-cp has 600 rows in its bag, and was tested on about 110 rows for its speed.",
        ["Method", "5 classes: coverage", "favourite", "22 classes: coverage", "favourite"],
        [[title, *five[title], *everything[title]] for title in five],
    )


def on_split(train, test, skip=0):
    """Coverage at each level, and then the favourite, empty and wrong rates at 95%."""
    model, (X, y, runs) = CPKerNN().fit(*train), test
    scored = np.isin(y, model.classes_) & (np.arange(len(y)) - np.searchsorted(runs, runs) >= skip)
    p_values = model.p_values(X, runs)[scored]
    found = [rates(p_values > round(1 - level, 2), model.classes_, y[scored]) for level in LEVELS]
    _, certain, favourite, empty = found[1]
    return np.round([*(shares[0] for shares in found), favourite, empty, certain - favourite], 1)


def skab(part):
    """Every second run of each fault, or the first or last half of them."""
    faults = {"valve1": range(16), "valve2": range(4), "other": range(5, 10)}
    runs = [
        (
            fault,
            np.loadtxt(
                data_folder() / "skab" / fault / f"{n}.csv", delimiter=";", skiprows=1, usecols=range(1, 10)
            ),
        )
        for fault, numbers in faults.items()
        for n in part(numbers)
    ]
    labels = np.concatenate([np.where(rows[:, -1] > 0, fault, "normal") for fault, rows in runs])
    ids = np.repeat(range(len(runs)), [len(rows) for _, rows in runs])
    return np.vstack([rows[:, :-1] for _, rows in runs]), labels, ids


def other_splits():
    rng = np.random.default_rng(7)
    subsets = [(0, *sorted(rng.choice(ALL[1:], size, replace=False))) for size in (1, 2, 3, 4, 6, 9) * 4]
    found = np.array([on_split(stack(faults), stack(faults, "_te"), ONSET) for faults in subsets])
    worst = found[:, 1].argmin()
    rows = [
        ["Tennessee Eastman, 24 random sets of 2 to 10 classes: mean", *found.mean(axis=0).round(1)],
        [f"... the least covered: faults {', '.join(map(str, subsets[worst][1:]))}", *found[worst]],
        ["... 22 classes, training and test files swapped", *on_split(stack(ALL, "_te", ONSET), stack(ALL))],
    ]
    bearings = cache(lambda *loads: case_western(loads))
    for loads in ((0, 2), (0, 1), (1, 2), (0,), (1,), (2,)):
        for new in sorted({0, 1, 2} - set(loads)):
            title = f"Bearings, from {' and '.join(map(str, loads))} hp to {new}"
            rows.append([title, *on_split(bearings(*loads), bearings(new))])
    rows += [
        [
            "SKAB, from every second run to the rest",
            *on_split(skab(lambda n: n[::2]), skab(lambda n: n[1::2])),
        ],
        [
            "SKAB, from the earlier runs to the later",
            *on_split(skab(lambda n: n[: len(n) // 2]), skab(lambda n: n[len(n) // 2 :])),
        ],
    ]
    table(
        "Other splits and other machines",
        "Percent of the test rows of known classes. The last three columns are at 95% confidence. The "
        "bearings are those of the Case Western Reserve University Bearing Data Center, with one run of "
        "10 or 20 windows for each class and load. SKAB is a water pump rig by Katser and Kozitsin: its "
        "classes here are normal, two valve faults and rotor imbalance.",
        [
            "Split",
            *(f"Coverage at {level:.0%}" for level in LEVELS),
            "Favourite",
            "Unfamiliar",
            "One wrong class",
        ],
        rows,
    )


def unknown_faults():
    visible = [fault for fault in ALL[1:] if fault not in INVISIBLE]

    def verdicts(model, fault):
        sizes = model.predict_set(tep(fault, "_te"), np.zeros(960))[ONSET + 40 :].sum(axis=1)
        return 100 * np.mean([sizes == 0, sizes > 1, sizes == 1], axis=1)

    def row(title, found):
        mistaken = ", ".join(str(fault) for fault, shares in found.items() if shares[2] > 50)
        return [title, *np.mean(list(found.values()), axis=0).round(1), mistaken]

    five = CPKerNN().fit(*stack(FIVE))
    rest = {fault: CPKerNN().fit(*stack([f for f in (0, *visible) if f != fault])) for fault in visible}
    table(
        "A fault left out of training",
        "Percent of the unknown fault's test rows, from 40 rows after its onset, averaged over the faults "
        "other than 3, 9 and 15.",
        ["Known classes", "Unfamiliar", "Ambiguous", "One wrong class", "Faults mostly taken for one class"],
        [
            row(
                "Normal, 1, 4, 10 and 11",
                {fault: verdicts(five, fault) for fault in visible if fault not in FIVE},
            ),
            row("Normal and the 17 other faults", {fault: verdicts(rest[fault], fault) for fault in visible}),
        ],
    )


def per_second(work, batches):
    work(batches[0])
    return sum(map(len, batches)) / cpu_seconds(lambda: [work(batch) for batch in batches])


def speed():
    X, y, test, _ = shuffled(0)
    ours, crepes = CPKerNN().fit(X, y), WrapClassifier(RandomForestClassifier(100, random_state=0))
    crepes.fit(X[:1800], y[:1800])
    crepes.calibrate(X[1800:], y[1800:])
    mapie = SplitConformalClassifier(crepes.learner, confidence_level=0.95).conformalize(X[1800:], y[1800:])
    peer, singles = online_cp(X, y), list(test[:, None])
    stream = CPKerNN().fit(*stack(FIVE)).stream()
    table(
        "Speed beside the peers",
        "Rows per CPU-second, 52 tags and 5 classes.",
        ["Method", "Batches of 1,600", "One row per call"],
        [
            [
                "driftwarden, transductive",
                per_second(ours.p_values, [test] * 10),
                per_second(ours.p_values, singles),
            ],
            [
                "driftwarden, in time order",
                per_second(stream.p_values, [test] * 10),
                per_second(stream.p_values, singles),
            ],
            ["crepes", per_second(crepes.predict_p, [test] * 5), per_second(crepes.predict_p, singles[:100])],
            [
                "MAPIE",
                per_second(mapie.predict_set, [test] * 5),
                per_second(mapie.predict_set, singles[:100]),
            ],
            ["online-cp", None, per_second(lambda batch: peer(batch[0]), singles[:50])],
        ],
    )


def pipeline_cost(tags, classes):
    rng, settings, names = np.random.default_rng(0), DiagnosisSettings(), tuple(map(str, range(tags)))
    shifts = 3 * rng.normal(size=(classes, tags)) * np.arange(classes).clip(0, 1)[:, None]

    def rows(label, count, start=0, labelled=False):
        values, times = rng.normal(size=(count, tags)) + shifts[label], (start + np.arange(count)) * 1_000_000
        return Rows("asset", names, times, values, labels=[name(label)] * count if labelled else None)

    runs, models = [rows(label, 480, labelled=True) for label in range(classes)], []
    seconds = cpu_seconds(lambda: models.append(FaultModel.fit(runs, settings)))
    faults = Faults("asset", settings, Severities(), models[0], FaultsState())
    faults.process(rows(0, 1), False)
    block, singles = rows(0, 4000, 1), [rows(0, 1, 5000 + row) for row in range(1000)]
    batched = cpu_seconds(lambda: faults.process(block, False)) / 4000
    single = cpu_seconds(lambda: [faults.process(row, False) for row in singles]) / 1000
    return [tags, classes, round(seconds, 2), round(1e6 * batched, 1), round(1e6 * single, 1)]


def scaling():
    pipeline_cost(2, 2)
    table(
        "Cost in the pipeline",
        "`FaultModel.fit` on 480 generated rows per class, and `Faults.process`, in CPU time.",
        ["Tags", "Classes", "Training, s", "A row in a batch, us", "A row alone, us"],
        [pipeline_cost(*size) for size in ((1, 2), (52, 5), (52, 30), (1000, 5))],
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for section in (
        paper_table_3,
        paper_table_5,
        paper_tables_6_and_7,
        new_run,
        other_splits,
        unknown_faults,
        speed,
        scaling,
    ):
        section()
