"""The sensor watch's kernel: holds each tag's last value, and masks a tag that is frozen, missing or bad.

Limits are multiples of the longest that the tag stood still, or went unsent, while it was learned, so
an analyser or a tag sent on change needs no setting.
"""

import numpy as np

from driftwarden.models.jit import kernel

FINE, FROZEN, MISSING, BAD_QUALITY = range(4)
END, SWITCHED, FLAGGED, RECOVERED = range(4)

_MASK_AFTER = 5  # times the longest usual run
_FLAG_AFTER = 20
_BAD_ROWS = 10
_LIVELY = 20  # a tag with fewer changes or updates than this while learned has no usual run
_GOOD_ROWS = 10  # that end a flag; doubled by each relapse
_MOST_GOOD_ROWS = 1280
_UPDATE_ROWS = 30  # between two alerts of an episode

WATCH = np.dtype(
    [
        ("rows", "i8"),
        ("first_time", "i8"),
        ("learn_rows", "i8"),
        ("learn_time", "i8"),
        ("max_age", "i8"),  # 0 for none
        ("off_tag", "i8"),  # -1 for none
        ("off_below", "f8"),
        ("off_above", "f8"),
        ("off", "i8"),
        ("open", "i8"),
        ("alert_row", "i8"),
    ]
)
TAG = np.dtype(
    [
        ("value", "f8"),  # the last one sent; infinite if it was bad
        ("before", "f8"),  # the different one before it
        ("low", "f8"),  # the range while learned
        ("high", "f8"),
        ("sent_time", "i8"),
        ("changed_time", "i8"),
        ("still", "i4"),  # rows with this value
        ("longest_still", "i4"),
        ("changes", "i4"),
        ("unsent", "i4"),  # rows since it was sent, that row included
        ("longest_unsent", "i4"),
        ("updates", "i4"),
        ("good", "i4"),  # rows unmasked since it was flagged
        ("good_needed", "i4"),
        ("flag", "i4"),
        ("announced", "i4"),
    ]
)


def new_tags(count: int) -> np.ndarray:
    tags = np.zeros(count, TAG)
    tags["value"] = tags["before"] = np.nan
    tags["low"], tags["high"] = np.inf, -np.inf
    tags["good_needed"] = _GOOD_ROWS
    return tags


@kernel(_nrt=False)
def screen(watches: np.ndarray, tags: np.ndarray, times: np.ndarray, values: np.ndarray) -> tuple[int, int]:
    """Fills and masks `values` in place, up to the next thing that happens. Gives the rows done, and that."""
    watch = watches[0]
    for row in range(len(times)):
        time = times[row]
        if watch.off_tag >= 0 and _is_off(watch, values[row, watch.off_tag]) != watch.off:
            watch.off = 1 - watch.off
            return row, SWITCHED
        if watch.off:
            for column in range(len(tags)):
                if not np.isnan(values[row, column]):
                    tags[column].value = values[row, column]
                tags[column].sent_time = time
            continue
        if watch.rows == 0:
            watch.first_time = time
        learning = watch.rows < watch.learn_rows or time - watch.first_time < watch.learn_time
        watch.rows += 1
        flagged = unannounced = False
        for column in range(len(tags)):
            tag = tags[column]
            _follow(tag, values[row, column], time, learning)
            values[row, column] = np.nan if _judge(tag, time, watch.max_age, learning) else tag.value
            flagged |= tag.flag != FINE
            unannounced |= tag.flag != FINE and not tag.announced
        if unannounced and (not watch.open or watch.rows - watch.alert_row >= _UPDATE_ROWS):
            watch.open, watch.alert_row = 1, watch.rows
            return row + 1, FLAGGED
        if watch.open and not flagged:
            watch.open = 0
            return row + 1, RECOVERED
    return len(times), END


@kernel(_nrt=False)
def _is_off(watch: np.record, value: float) -> int:
    if not np.isfinite(value):
        return watch.off
    return 1 if value < watch.off_below or value > watch.off_above else 0


@kernel(inline="always")
def _follow(tag: np.record, value: float, time: int, learning: bool) -> None:
    if not np.isnan(value):
        if tag.unsent > tag.longest_unsent and tag.flag == FINE:
            tag.longest_unsent = min(tag.unsent, 2 * tag.longest_unsent + 1)
        tag.unsent, tag.sent_time = 0, time
        tag.updates += learning
        if value != tag.value:
            if tag.still > tag.longest_still and tag.flag == FINE and np.isfinite(tag.value):
                tag.longest_still = min(tag.still, 2 * tag.longest_still + 1)
            tag.before, tag.value, tag.still, tag.changed_time = tag.value, value, 0, time
            tag.changes += learning
    tag.still = min(tag.still + 1, 1 << 30)
    tag.unsent = min(tag.unsent + 1, 1 << 30)
    if learning and np.isfinite(tag.value):
        tag.low, tag.high = min(tag.low, tag.value), max(tag.high, tag.value)
        tag.longest_still = max(tag.longest_still, tag.still)
        tag.longest_unsent = max(tag.longest_unsent, tag.unsent)


@kernel(inline="always")
def _judge(tag: np.record, time: int, max_age: int, learning: bool) -> bool:
    """Whether the tag is masked in this row. Flags it if that has gone on."""
    trouble, lasting = FINE, False
    if not np.isfinite(tag.value):
        trouble, lasting = BAD_QUALITY, tag.still >= _BAD_ROWS
    elif max_age and time - tag.sent_time > max_age:
        trouble, lasting = MISSING, True
    elif learning:
        pass
    elif not max_age and tag.unsent > _MASK_AFTER * tag.longest_unsent and tag.updates >= _LIVELY:
        trouble, lasting = MISSING, tag.unsent > _FLAG_AFTER * tag.longest_unsent
    elif tag.still > _MASK_AFTER * tag.longest_still and tag.changes >= _LIVELY and not _is_pinned(tag):
        trouble, lasting = FROZEN, tag.still > _FLAG_AFTER * tag.longest_still and tag.unsent < tag.still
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
def _is_pinned(tag: np.record) -> bool:
    """A value that walked out of its range and stays there is a valve or sensor at its end stop: evidence."""
    return np.isfinite(tag.before) and (
        min(tag.value, tag.before) > tag.high or max(tag.value, tag.before) < tag.low
    )
