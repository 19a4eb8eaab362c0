"""The kernel of `Sensors`: holds each tag's last value, and masks a tag that is frozen, missing or bad.

Limits are multiples of the longest that the tag stood still, or went unsent, while it was learned, so
an analyser or a tag sent on change needs no setting. A value at which a tag rests far longer than at any
other, as a flow does at 0 every night, has a limit of its own. The time for which a machine
stands stopped counts towards no limit.
"""

import numpy as np

from driftwarden.models.jit import kernel
from driftwarden.schemas.times import FAR_FUTURE
from driftwarden.stages.sensors.markers import ABSURD, NO_DATA, RISES_PER_RESET

FINE, FROZEN, MISSING, BAD_QUALITY = range(4)
END, SWITCHED, FLAGGED, RECOVERED = range(4)

_MASK_AFTER = 5  # times the longest usual run
_FLAG_AFTER = 20
_BAD_ROWS = 10
_LIVELY = 20  # a tag with fewer changes or updates than this while learned has no usual run
_FEW = 8  # updates that say anything of a tag's spread
_GOOD_ROWS = 10  # that end a flag; doubled by each relapse
_MOST_GOOD_ROWS = 1280
_STOPPED_SHARE = 1 / 8  # of the lively tags, and at least two, rest in a stop: temperatures go on moving
_TOGETHER = 4  # runs began together if none is this many times as long as another
_UPDATE_ROWS = 30  # between the first two alerts of an episode; doubled by each

SCREENING = np.dtype(
    [
        ("rows", "i8"),
        ("learn_rows", "i8"),
        ("learn_time", "i8"),
        ("learn_until", "i8"),
        ("max_age", "i8"),  # 0 for none
        ("off_tag", "i8"),  # -1 for none
        ("off_below", "f8"),
        ("off_above", "f8"),
        ("off", "i8"),
        ("open", "i8"),
        ("alert_row", "i8"),
        ("update_rows", "i8"),
    ]
)
TAG = np.dtype(
    [
        ("value", "f8"),  # the last one sent; infinite if it was bad
        ("before", "f8"),  # the different one before it
        ("low", "f8"),  # the range while learned
        ("high", "f8"),
        ("rest", "f8"),  # the value of its longest still run
        ("first_time", "i8"),  # of its first good value
        ("known_time", "i8"),  # of the update that made `_FEW`
        ("sent_time", "i8"),
        ("changed_time", "i8"),
        ("age", "i4"),  # rows learned since then
        ("still", "i4"),  # rows with this value
        ("last_still", "i4"),  # the same of the run before
        ("longest_rest", "i4"),
        ("longest_still", "i4"),  # at any value but `rest`
        ("changes", "i4"),
        ("falls", "i4"),
        ("unsent", "i4"),  # rows since it was sent, that row included
        ("last_unsent", "i4"),
        ("longest_unsent", "i4"),
        ("updates", "i4"),
        ("ignored", "i4"),  # by a setting that came after the tag
        ("good", "i4"),  # rows unmasked since it was flagged
        ("good_needed", "i4"),
        ("flag", "i4"),
        ("announced", "i4"),
    ]
)


def new_tags(count: int) -> np.ndarray:
    tags = np.zeros(count, TAG)
    tags["value"] = tags["before"] = tags["rest"] = np.nan
    tags["low"], tags["high"] = np.inf, -np.inf
    tags["known_time"] = FAR_FUTURE
    tags["good_needed"] = _GOOD_ROWS
    return tags


@kernel(_nrt=False)
def screen(
    screenings: np.ndarray, tags: np.ndarray, doubted: np.ndarray, times: np.ndarray, values: np.ndarray
) -> tuple[int, int]:
    """Fills and masks `values` in place, up to the next thing that happens. Gives the rows done, and that.

    Nothing is learned in the `doubted` spans of time, which are not declared healthy.
    """
    screening = screenings[0]
    for row in range(len(times)):
        time = times[row]
        for column in range(len(tags)):
            if abs(values[row, column]) >= 200 and _means_no_data(tags[column], values[row, column]):
                values[row, column] = np.inf
        if screening.off_tag >= 0 and _is_off(screening, values[row, screening.off_tag]) != screening.off:
            screening.off = 1 - screening.off
            return row, SWITCHED
        if screening.off:
            for column in range(len(tags)):
                if not np.isnan(values[row, column]):
                    tags[column].value = values[row, column]
                tags[column].sent_time = time
            continue
        screening.rows += 1
        flagged = unannounced = is_doubted = False
        for span in range(len(doubted)):
            is_doubted |= doubted[span, 0] <= time < doubted[span, 1]
        for column in range(len(tags)):
            tag = tags[column]
            if tag.age == 0:
                tag.first_time = time
            learning = tag.age < screening.learn_rows or time < max(
                tag.first_time + screening.learn_time, screening.learn_until
            )
            _follow(tag, values[row, column], time, learning and not is_doubted)
            if not learning and _is_overdue(tag) and _rests(tag):
                _excuse_stop(tags, time - tag.changed_time, time)
            values[row, column] = np.nan if _judge(tag, time, screening.max_age, learning) else tag.value
            flagged |= tag.flag != FINE
            unannounced |= tag.flag != FINE and not tag.announced
        if unannounced and (
            not screening.open or screening.rows - screening.alert_row >= screening.update_rows
        ):
            screening.update_rows = 2 * screening.update_rows if screening.open else _UPDATE_ROWS
            screening.open, screening.alert_row = 1, screening.rows
            return row + 1, FLAGGED
        if screening.open and not flagged:
            screening.open = 0
            return row + 1, RECOVERED
    return len(times), END


@kernel(_nrt=False)
def _is_off(screening: np.record, value: float) -> int:
    if not np.isfinite(value):
        return screening.off
    return 1 if value < screening.off_below or value > screening.off_above else 0


@kernel(_nrt=False)
def _means_no_data(tag: np.record, value: float) -> bool:
    """A well-known marker, unless the tag has been there while learned or was at least halfway."""
    known = False
    for marker in NO_DATA:
        known |= value == marker
    last = tag.value if np.isfinite(tag.value) else tag.before
    plausible = tag.low <= value <= tag.high or abs(value - last) <= abs(value) / 2
    return abs(value) >= ABSURD or (known and not plausible)


@kernel(inline="always")
def _follow(tag: np.record, value: float, time: int, learning: bool) -> None:
    """A long run that ends widens the limit, unless it was reported and followed a usual one."""
    if not np.isnan(value):
        if tag.unsent > tag.longest_unsent and (tag.flag == FINE or tag.last_unsent > tag.longest_unsent):
            tag.longest_unsent = tag.unsent if learning else min(tag.unsent, 2 * tag.longest_unsent + 1)
        tag.last_unsent, tag.unsent, tag.sent_time = tag.unsent, 0, time
        tag.updates += learning or tag.updates < _FEW
        if tag.updates == _FEW:
            tag.known_time = min(tag.known_time, time)
        if value != tag.value:
            if tag.still > tag.longest_still and (tag.flag == FINE or tag.last_still > _usual_still(tag)):
                _note_still(tag, tag.still if learning else min(tag.still, 2 * _usual_still(tag) + 1))
            tag.changes += learning
            tag.falls += learning and value < tag.value < np.inf
            tag.before, tag.value, tag.changed_time = tag.value, value, time
            tag.last_still, tag.still = tag.still, 0
    tag.still = min(tag.still + 1, 1 << 30)
    tag.unsent = min(tag.unsent + 1, 1 << 30)
    if learning and np.isfinite(tag.value):
        tag.age += 1
        tag.low, tag.high = min(tag.low, tag.value), max(tag.high, tag.value)
        if tag.value == 0:  # a stop may outlast the learning; at another value, the sensor may have died
            _note_still(tag, tag.still)
            tag.longest_unsent = max(tag.longest_unsent, tag.unsent)


@kernel(_nrt=False)
def _note_still(tag: np.record, rows: int) -> None:
    if not np.isfinite(tag.value):
        return
    if tag.value != tag.rest:
        tag.longest_still = max(tag.longest_still, min(rows, tag.longest_rest))
    if rows > tag.longest_rest:
        tag.rest, tag.longest_rest = tag.value, rows


@kernel(_nrt=False)
def _usual_still(tag: np.record) -> int:
    stands_out = tag.longest_rest > _FLAG_AFTER * tag.longest_still
    return tag.longest_still if stands_out and tag.value != tag.rest else tag.longest_rest


@kernel(inline="always")
def _judge(tag: np.record, time: int, max_age: int, learning: bool) -> bool:
    """Whether the tag is masked in this row. Flags it if that has gone on."""
    trouble, lasting = FINE, False
    if tag.ignored:
        tag.flag, trouble = FINE, MISSING
    elif not np.isfinite(tag.value):
        trouble, lasting = BAD_QUALITY, tag.still >= _BAD_ROWS
    elif max_age and time - tag.sent_time > max_age:
        trouble, lasting = MISSING, True
    elif learning:
        pass
    elif not max_age and tag.unsent > _MASK_AFTER * tag.longest_unsent and tag.updates >= _LIVELY:
        trouble, lasting = MISSING, tag.unsent > _FLAG_AFTER * tag.longest_unsent
    elif tag.still > _MASK_AFTER * _usual_still(tag) and _may_freeze(tag):
        trouble, lasting = FROZEN, tag.still > _FLAG_AFTER * _usual_still(tag) and tag.unsent < tag.still
    if trouble != FINE:
        tag.good = 0
        if lasting and tag.low <= tag.high:  # a tag that never worked has not failed
            tag.flag = trouble
    elif tag.flag != FINE:
        tag.good += 1
        if tag.good >= tag.good_needed:
            tag.flag, tag.good_needed = FINE, min(2 * tag.good_needed, _MOST_GOOD_ROWS)
    return trouble != FINE


@kernel(inline="always")
def _is_overdue(tag: np.record) -> bool:
    return tag.still > _MASK_AFTER and (
        tag.still > _MASK_AFTER * _usual_still(tag) or tag.unsent > _MASK_AFTER * tag.longest_unsent
    )


@kernel(_nrt=False)
def _rests(tag: np.record) -> bool:
    """Whether a tag that usually moves is at zero, or where it rested while it was learned."""
    is_usual = tag.value == tag.rest and tag.longest_rest > _MASK_AFTER * tag.longest_still
    return (tag.value == 0 or is_usual) and tag.changes >= _LIVELY and tag.flag == FINE


@kernel(_nrt=False)
def _excuse_stop(tags: np.ndarray, length: int, time: int) -> None:
    """If several tags have rested for about this long, all that stood still since begin their runs anew."""
    resting = lively = 0
    for column in range(len(tags)):
        own = time - tags[column].changed_time
        lively += tags[column].changes >= _LIVELY
        resting += _rests(tags[column]) and length <= _TOGETHER * own and own <= _TOGETHER * length
    if resting >= max(2, _STOPPED_SHARE * lively):
        for column in range(len(tags)):
            tag = tags[column]
            if tag.flag == FINE and np.isfinite(tag.value) and time - tag.changed_time <= _TOGETHER * length:
                tag.still = tag.unsent = 1


@kernel(_nrt=False)
def _may_freeze(tag: np.record) -> bool:
    """A value that walked out of its range and stays there is a valve or sensor at its end stop: evidence."""
    pinned = np.isfinite(tag.before) and (
        min(tag.value, tag.before) > tag.high or max(tag.value, tag.before) < tag.low
    )
    return _LIVELY <= tag.changes <= RISES_PER_RESET * tag.falls and not pinned
