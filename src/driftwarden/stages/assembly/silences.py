"""How long a gap between an asset's rows must be to count as a silence. The kernels work on its clock.

The limit widens for an asset whose gaps are irregular. Pauses with a rhythm (nights, weekends, the time
between vibration snapshots) are known by the number of rows before them, so a gap that comes at any other
moment is still a silence after the short limit.
"""

import numpy as np

from driftwarden.models.jit import kernel

SILENT_PERIODS = 10
_HABIT_ROWS = 1000  # short silences that come again within this many rows are the asset's habit
REMEMBERED = 16  # pauses

FIELDS = [
    ("silence", "i8"),  # a longer gap is a pause, and unless that was expected a silence
    ("silence_fixed", "i8"),
    ("silences", "i8"),  # in quick succession
    ("pause_row", "i8"),  # the first after the latest pause
    ("pauses", "i8"),
]
PAUSE = np.dtype([("length", "i8"), ("rows_before", "i8")])  # the rows go back to the pause before it


@kernel(_nrt=False)
def present_limit(clock: np.record, pauses: np.ndarray) -> int:
    """Allows for a pause that has twice come after about as many rows as now."""
    rows = clock.rows - clock.pause_row
    longest = second = 0
    for index in range(0 if clock.silence_fixed else len(pauses)):
        if abs(pauses[index].rows_before - rows) <= rows // 4 + 2:
            second = max(second, min(longest, pauses[index].length))
            longest = max(longest, pauses[index].length)
    return max(clock.silence, second + second // 2)


@kernel(_nrt=False)
def judge_gap(clock: np.record, pauses: np.ndarray, gap: int) -> int:
    """0 for no pause, -1 for an expected one, or the limit that a silence passed. Learns from the gap."""
    short = clock.silence
    if gap <= short:
        if clock.rows < _HABIT_ROWS and not clock.silence_fixed:
            clock.silence = max(short, 4 * gap)
        return 0
    limit, rows = present_limit(clock, pauses), clock.rows - clock.pause_row
    pause = pauses[clock.pauses % len(pauses)]
    pause.length, pause.rows_before = gap, rows
    clock.pauses, clock.pause_row = clock.pauses + 1, clock.rows
    again = rows <= (_HABIT_ROWS if gap <= 4 * short else SILENT_PERIODS)
    clock.silences = clock.silences + 1 if again else 1
    if clock.silences >= 3 and not clock.silence_fixed:
        clock.silence = 2 * min(gap, 8 * short)
    return limit if gap > limit else -1
