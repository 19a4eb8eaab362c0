"""A row's way through the forest, and what happens when a tree's ADWIN warns or reports a drift."""

import math

import numpy as np

from driftwarden.models.forest.adwin import CLOCK, observe, restart, strongest_cut
from driftwarden.models.forest.blend import BLEND, correct, soften, vote
from driftwarden.models.forest.layout import NO_ROW, Forest, allocate
from driftwarden.models.forest.pool import RECENT_ROWS, free_place, recall
from driftwarden.models.forest.trees import learn, plant, replay
from driftwarden.models.jit import kernel

WARNING, DRIFT = math.log(1 / 0.01), math.log(1 / 0.001)  # ADWIN's two levels of confidence
UNLABELLED = -1
_LONGEST_REPLAY = 1024
_WORTH_KEEPING = 512  # rows that a tree must have learned to join the pool
_ACCURACY_ROWS = 1000


def new_forest(seats: int, pool: int, max_nodes: int, window: int, seed: int | None) -> Forest:
    """It has no features yet."""
    forest = allocate(seats, pool, max_nodes, window, features=0, classes=2)
    forest.head["random"] = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    forest.head["trust"] = 0.4
    forest.seats["tree"], forest.seats["began"] = range(seats), NO_ROW
    forest.trees["serving"][:seats] = True
    for place in range(seats):
        plant(forest, place)
    return forest


@kernel(_nrt=False)
def run_rows(forest: Forest, rows: np.ndarray, labels: np.ndarray, predicted: np.ndarray) -> tuple[int, bool]:
    """Predicts each row, then learns it if it has a label. Classes are numbered as they first appear.

    Returns the number of rows done, and whether it stopped for a warning that wants new regions. The
    caller then builds them, calls `review`, and carries on.
    """
    head = forest.head[0]
    for index in range(len(rows)):
        take(forest.row, rows[index])
        best = vote(forest)
        predicted[index] = best if head["classes"] else UNLABELLED
        if labels[index] == UNLABELLED:
            continue
        if head["rows"]:
            head["accuracy"] += ((best == labels[index]) - head["accuracy"]) / min(
                head["rows"], _ACCURACY_ROWS
            )
        _learn(forest, labels[index])
        if head["rows"] % CLOCK == 0:
            if _test(forest) and head["rows"] >= head["regions_due"]:
                return index + 1, True
            review(forest)
    return len(rows), False


@kernel(_nrt=False)
def probabilities_of(forest: Forest, rows: np.ndarray, probabilities: np.ndarray) -> None:
    for index in range(len(rows)):
        take(forest.row, rows[index])
        vote(forest)
        for label in range(probabilities.shape[1]):
            probabilities[index, label] = forest.votes[BLEND, label]


@kernel(_nrt=False)
def take(row: np.ndarray, values: np.ndarray) -> None:
    """Copies a row into single precision. What that cannot hold is missing."""
    for feature in range(len(row)):
        row[feature] = values[feature] if abs(values[feature]) < 1e38 else np.nan


@kernel(_nrt=False)
def _learn(forest: Forest, label: int) -> None:
    head = forest.head[0]
    if label == head["classes"]:
        head["classes"] += 1
        vote(forest)
    correct(forest, label)
    row = head["rows"]
    position = row & (len(forest.labels) - 1)
    for feature in range(len(forest.row)):
        forest.values[position, feature] = forest.row[feature]
    forest.labels[position] = label
    head["rows"] += 1
    for seat in range(len(forest.seats)):
        missed = learn(forest, seat, np.int64(forest.leaves[seat]), row)
        observe(forest.seats[seat]["adwin"], forest.marks[seat], missed)


@kernel(_nrt=False)
def _test(forest: Forest) -> bool:
    """Runs each tree's ADWIN, and says whether any warns. A fall in misses only starts its window afresh."""
    warning = False
    for index in range(len(forest.seats)):
        seat = forest.seats[index]
        evidence, since, rose = strongest_cut(seat["adwin"], forest.marks[index])
        if evidence > DRIFT:
            restart(seat["adwin"])
        seat["evidence"], seat["since"] = evidence if rose else 0.0, since
        warning |= seat["evidence"] > WARNING
    return warning


@kernel(_nrt=False)
def review(forest: Forest) -> None:
    """Acts on the last test: replaces each tree that has drifted, or whose trial is over and lost."""
    head = forest.head[0]
    for index in range(len(forest.seats)):
        seat = forest.seats[index]
        warned = seat["evidence"] > WARNING
        head["warnings"] += warned and not seat["warned"]
        seat["warned"] = warned
        if not warned:
            forest.trees[seat["tree"]]["usual"] = forest.trees[seat["tree"]]["accuracy"]
        if seat["evidence"] > DRIFT:
            head["drifts"] += 1
            since = min(seat["since"], len(forest.labels), _LONGEST_REPLAY)
            if since < RECENT_ROWS:
                soften(forest)
            _replace(forest, index, recall(forest, seat["tree"], since), since)
        elif seat["began"] != NO_ROW and head["rows"] - seat["began"] >= RECENT_ROWS:
            # The drift was found on too few rows to tell the pooled trees apart. Now there are enough.
            since, seat["began"] = head["rows"] - seat["began"], NO_ROW
            found = recall(forest, seat["tree"], since)
            if found >= 0:
                _replace(forest, index, found, since)


@kernel(_nrt=False)
def _replace(forest: Forest, index: int, place: int, since: int) -> None:
    """Seats the pooled tree at `place`, or with -1 a background tree, and teaches it the latest rows."""
    head, seat = forest.head[0], forest.seats[index]
    leaving = forest.trees[seat["tree"]]
    leaving["serving"], leaving["retired"], leaving["timeliness"] = False, head["rows"], 1.0
    if leaving["rows"] < _WORTH_KEEPING:
        leaving["n_nodes"] = 0
    seat["warned"], seat["began"] = False, NO_ROW
    if place >= 0:
        head["recalls"] += 1
        forest.trees[place]["accuracy"] = forest.trees[place]["usual"]
        for node in range(forest.trees[place]["n_nodes"]):
            forest.nodes[place, node]["newest"] = NO_ROW
    else:
        place = free_place(forest)
        plant(forest, place)
        # Until the regions are next built, the new tree has that of the one it replaces.
        forest.trees[place]["radius"], forest.trees[place]["share"] = leaving["radius"], leaving["share"]
        for feature in range(len(forest.row)):
            forest.homes[place, feature] = forest.homes[seat["tree"], feature]
        if since < RECENT_ROWS:
            seat["began"] = head["rows"] - since
    seat["tree"], forest.trees[place]["serving"] = place, True
    restart(seat["adwin"])
    replay(forest, index, head["rows"] - since)
