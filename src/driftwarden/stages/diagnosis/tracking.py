"""Follows an asset's prediction sets row by row, and decides when something has lasted enough to be told.

Even a perfectly calibrated set is wrong now and then, and in bursts. So both the published diagnosis
and the fault episode are a `CONTEST`: the present holder stays until dissent has built up.
"""

from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.jit import kernel
from driftwarden.models.kernn.calibration import AT_THE_LIMIT
from driftwarden.models.kernn.verdicts import AMBIGUOUS, UNFAMILIAR, judge
from driftwarden.schemas.migrations import diagnosis as migrations
from driftwarden.schemas.stored import Array, require, stored
from driftwarden.stages.diagnosis.issued import ISSUED, SLOTS, new_issued, record

NOTHING, HEALTHY = -2, -1
"""Besides the slots of classes: no opinion, and no fault."""

CONTEST = np.dtype(
    [
        ("holder", "i8"),
        ("doubt", "i8"),  # rises with each dissenting row, and falls with each agreeing one
        ("since", "i8"),  # the time at which it left zero
        ("challenger", "i8"),  # the majority among the dissenting rows
        ("lead", "i8"),
        ("restless", "f8"),  # further rows that a change needs, after recent changes
    ]
)
DIAGNOSIS, EPISODE = 0, 1

COUNTERS = np.dtype(
    [
        ("issued", "i8"),  # sets so far
        ("published", "i8"),  # the time of the last diagnosis
        ("unsupported", "i8"),  # rows since the open episode's class was last in the set
        ("missing", "i8"),  # tags, in the last row
    ]
)

RULES = np.dtype(
    [
        ("stated_level", "f8"),  # for episodes, which a wrong label must not silence
        ("level", "f8"),  # as corrected by the labels
        ("alarm_score", "f8"),
        ("normal", "i8"),  # its column, or -1
        ("sustain", "i8"),
        ("every", "i8"),
    ]
)

CLASS = np.dtype([("slot", "i2"), ("calibrated", "?"), ("subtle", "?")])
"""A slot is the class's place in the asset's own list, which outlives a rebuild."""

EVENT = np.dtype([("row", "i8"), ("best", "i8"), ("verdict", "i8"), ("change", "i8"), ("onset", "i8")])
"""A row to publish. `change` is the episode's new holder, NOTHING for no change, or LAPSED."""

LAPSED = -3
_LAPSE = 50  # in units of `sustain`
_CLEARLY = 1.2
_CALMING = 1 / 32  # restlessness lost with each row


@stored(migrations.tracker_from_1)
class Tracker(NamedTuple):
    """The part that is saved."""

    contests: Annotated[np.ndarray, Array(CONTEST, 2)]  # for DIAGNOSIS and EPISODE
    counters: Annotated[np.ndarray, Array(COUNTERS, 1)]
    issued: Annotated[np.ndarray, Array(ISSUED, None, None)]

    def check(self) -> None:
        require(self.issued.size, "there is no room for issued sets")


class Setup(NamedTuple):
    """The part that follows from the settings and the classifier."""

    rules: np.ndarray
    classes: np.ndarray
    used: np.ndarray  # per tag


def new_tracker() -> Tracker:
    contests = np.zeros(2, CONTEST)
    contests["holder"] = contests["challenger"] = NOTHING, HEALTHY
    return Tracker(contests, np.zeros(1, COUNTERS), new_issued())


@kernel
def track(
    times: np.ndarray,
    values: np.ndarray,
    p_values: np.ndarray,
    scores: np.ndarray,
    setup: Setup,
    tracker: Tracker,
    drifting: bool,
    events: np.ndarray,
) -> int:
    """Writes the rows to publish to `events`, and returns their number."""
    rules, classes, used = setup.rules[0], setup.classes, setup.used
    calibrated = classes["calibrated"]
    shown, episode, counters = tracker.contests[DIAGNOSIS], tracker.contests[EPISODE], tracker.counters[0]
    count = 0
    for row in range(len(times)):
        time, p = times[row], p_values[row]
        wanted, missing = 0, 0
        for tag in range(len(used)):
            wanted += used[tag]
            missing += used[tag] & (not np.isfinite(values[row, tag]))
        counters.missing = missing
        if 2 * missing > wanted:
            continue
        members = np.uint64(0)
        for label in range(len(p)):
            members |= np.uint64(p[label] > rules.level) << np.uint64(classes[label].slot)
        counters.issued += 1
        record(tracker.issued, counters.issued, time, members)

        best, verdict = judge(p, scores[row], rules.level, calibrated)
        gist = SLOTS * verdict + (0 if verdict in (AMBIGUOUS, UNFAMILIAR) else classes[best].slot)
        patience = rules.sustain + shown.restless
        changed = shown.holder == NOTHING or _contest(shown, gist, time, patience, rules.sustain)
        shown.holder = gist if changed else shown.holder
        vote = _vote(p, scores[row], best, rules, classes, episode.holder, drifting)
        change = _follow_episode(episode, counters, vote, time, rules.sustain)
        if changed or change != NOTHING or time - counters.published >= rules.every:
            event = events[count]
            event.row, event.best, event.verdict = row, best, verdict
            event.change, event.onset = change, episode.since
            counters.published = time
            count += 1
    return count


@kernel(inline="always")
def _vote(
    p: np.ndarray,
    scores: np.ndarray,
    best: int,
    rules: np.record,
    classes: np.ndarray,
    holder: int,
    drifting: bool,
) -> int:
    """What one row says about the episode."""
    level, normal = rules["stated_level"], rules["normal"]
    far_from_normal = normal < 0 or scores[normal] > rules["alarm_score"]
    maybe_normal = normal >= 0 and p[normal] > level
    held = -1
    for label in range(len(p)):
        held = label if classes[label]["slot"] == holder else held
    # A fault that worsens beyond all its examples is unfamiliar, but it has not ended.
    if held >= 0 and ((p[held] > level and best != normal) or (scores[held] < 1 and far_from_normal)):
        return holder
    # Healthy noise resembles a subtle fault now and then, so that needs a second witness.
    witnessed = drifting or not classes[best]["subtle"]
    familiar = p[best] > max(level, AT_THE_LIMIT)
    if far_from_normal and witnessed and not maybe_normal and familiar and classes[best]["calibrated"]:
        return classes[best]["slot"]
    if held < 0 or (maybe_normal and not far_from_normal and scores[held] > _CLEARLY * scores[normal]):
        return HEALTHY
    return NOTHING


@kernel
def _follow_episode(episode: np.record, counters: np.record, vote: int, time: int, sustain: int) -> int:
    """An episode is quick to open, slower to clear, and slowest to change its class."""
    is_open = episode["holder"] != HEALTHY
    counters["unsupported"] = counters["unsupported"] + 1 if vote == NOTHING else 0
    if counters["unsupported"] >= _LAPSE * sustain:
        episode["holder"], episode["doubt"], episode["lead"] = HEALTHY, 0, 0
        return LAPSED
    patience = (2 if vote == HEALTHY else 4) * sustain + episode["restless"] if is_open else sustain
    if vote != NOTHING and _contest(episode, vote, time, patience, 0 if vote == HEALTHY else sustain):
        return vote
    return NOTHING


@kernel
def _contest(contest: np.record, vote: int, time: int, patience: float, unrest: int) -> bool:
    """Counts a vote, and says whether it has just become the holder. A change adds `unrest`."""
    contest["restless"] = max(contest["restless"] - _CALMING, 0)
    if vote == contest["holder"]:
        contest["doubt"] = max(contest["doubt"] - 2, 0)
        contest["lead"] = min(contest["lead"], contest["doubt"])
        return False
    if contest["doubt"] == 0:
        contest["since"] = time
    contest["doubt"] += 1
    if contest["lead"] == 0:
        contest["challenger"] = vote
    contest["lead"] += 1 if vote == contest["challenger"] else -1
    if contest["doubt"] < patience or vote != contest["challenger"] or 2 * contest["lead"] < patience:
        return False
    contest["holder"], contest["doubt"], contest["lead"] = vote, 0, 0
    if unrest:
        contest["restless"] = min(contest["restless"] + unrest, 8 * unrest)
    return True
