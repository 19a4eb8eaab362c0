"""What is kept of one asset for the pages: thinned curves, episodes, diagnoses and the last status."""

from collections import deque
from collections.abc import Hashable, Sequence

import numpy as np

from driftwarden.report.envelope import Envelope
from driftwarden.schemas.outputs import Alert, Diagnosis, Status
from driftwarden.schemas.records import Rows
from driftwarden.schemas.times import to_micros

MOST_EPISODES = 500
MOST_STEPS = 20
FEWEST_BUCKETS, MOST_BUCKETS = 64, 1024
CLOSEUP_BUCKETS = 256
CLOSEUP_TAGS = 4
MARGIN_ROWS = 60
"""How far a close-up reaches before the onset and after the clear."""

OUT, POSSIBLE, BEST = 0.0, 1.0, 2.0
"""A class's standing in a diagnosis: outside the prediction set, in it, or in it and the best."""


class Closeup:
    """The most involved tags around one episode, which may be a mere speck in a long recording."""

    def __init__(self, raised: Alert, margin: int) -> None:
        self.curves = Envelope(CLOSEUP_BUCKETS, [tag.name for tag in raised.tags[:CLOSEUP_TAGS]])
        self.detected_row: dict[str, float] = {}  # all tags, for the map of regions
        self._detected, self._margin = to_micros(raised.time), margin
        self._start = to_micros(raised.onset) - margin
        self._end = np.iinfo(np.int64).max

    @property
    def is_complete(self) -> bool:
        return self._start > self._end

    def end_after(self, cleared: Alert) -> None:
        self._end = to_micros(cleared.time) + self._margin

    def add(self, rows: Rows) -> None:
        """Takes the rows that are within its stretch and that it has not seen."""
        if rows.times[-1] < self._start:
            return
        first, stop = rows.times.searchsorted(self._start), rows.times.searchsorted(self._end, "right")
        self.curves.add(rows.tags, rows.times[first:stop], rows.values[first:stop])
        if not self.detected_row and rows.times[-1] >= self._detected:
            row = rows.values[rows.times.searchsorted(self._detected)]
            self.detected_row = dict(zip(rows.tags, row.tolist(), strict=True))
        self._start = int(rows.times[-1]) + 1


class Episode:
    def __init__(self) -> None:
        self.steps: list[Alert] = []  # the first, and the latest others
        self.closeup: Closeup | None = None

    def add(self, alert: Alert) -> None:
        if all(step.id != alert.id for step in self.steps):
            self.steps.append(alert)
            del self.steps[1 : 1 - MOST_STEPS]
            if self.closeup and alert.state == "cleared":
                self.closeup.end_after(alert)

    @property
    def is_open(self) -> bool:
        return self.steps[-1].state != "cleared"

    @property
    def message(self) -> str:
        """The last thing said while it lasted."""
        return next((step for step in reversed(self.steps) if step.state != "cleared"), self.steps[0]).message


class Story:
    def __init__(self, buckets: int) -> None:
        self.curves = Envelope(buckets)
        self.diagnoses = Envelope(buckets)
        self.episodes: dict[str, Episode] = {}
        self.forgotten_episodes = 0
        self.status: Status | None = None
        self.last_diagnosis: Diagnosis | None = None
        self.gaps = 0
        self.rejects = 0
        self._closeups: list[Closeup] = []  # those that still take rows
        self._recent: deque[Rows] = deque()
        self._recent_rows = 0

    @property
    def columns(self) -> int:
        return len(self.curves.columns) + len(self.diagnoses.columns)

    def add_rows(self, rows: Rows) -> None:
        self.gaps += rows.after_gap and self.curves.rows > 0
        self.curves.add(rows.tags, rows.times, rows.values)
        self._recent.append(rows)
        self._recent_rows += len(rows.times)
        for closeup in self._closeups:
            closeup.add(rows)

    def add_alert(self, alert: Alert) -> Episode:
        if alert.episode not in self.episodes:
            if len(self.episodes) == MOST_EPISODES:
                ended = (id for id, episode in self.episodes.items() if not episode.is_open)
                del self.episodes[next(ended, next(iter(self.episodes)))]
                self.forgotten_episodes += 1
            self.episodes[alert.episode] = Episode()
        self.episodes[alert.episode].add(alert)
        return self.episodes[alert.episode]

    def add_diagnoses(self, diagnoses: Sequence[Diagnosis]) -> None:
        classes = dict.fromkeys(name for diagnosis in diagnoses for name in diagnosis.p_values)
        names: list[Hashable] = ["confidence", "credibility", "unfamiliar", "uncalibrated"]
        times, values = [], []
        for diagnosis in diagnoses:
            if self.last_diagnosis and diagnosis.time <= self.last_diagnosis.time:
                continue  # a repeat
            self.last_diagnosis = diagnosis
            standing = {name: BEST if name == diagnosis.label else POSSIBLE for name in diagnosis.classes}
            times.append(to_micros(diagnosis.time))
            values.append(
                [diagnosis.confidence, diagnosis.credibility]
                + [BEST if diagnosis.status == verdict else OUT for verdict in names[2:]]
                + [standing.get(name, OUT) for name in classes]
            )
        if times:
            names += [("class", name) for name in classes]
            self.diagnoses.add(names, np.array(times, np.int64), np.array(values, np.float64))

    def look_closely(self, episode: Episode) -> None:
        """Starts a close-up of an episode, from the rows still at hand."""
        spans = self.curves.spans
        period = int(np.median(np.diff(spans[:, 0]))) // self.curves.rows_per_bucket if len(spans) > 1 else 0
        episode.closeup = Closeup(episode.steps[0], MARGIN_ROWS * period)
        if not episode.is_open:
            episode.closeup.end_after(episode.steps[-1])
        for rows in self._recent:
            episode.closeup.add(rows)
        self._closeups.append(episode.closeup)

    def release_rows(self) -> None:
        """Keeps only the few rows that the close-up of a later episode would begin with."""
        kept = 2 * MARGIN_ROWS
        while self._recent and self._recent_rows - len(self._recent[0].times) >= kept:
            self._recent_rows -= len(self._recent.popleft().times)
        if self._recent_rows > kept:
            oldest, spare = self._recent[0], self._recent_rows - kept
            times, values = oldest.times[spare:].copy(), oldest.values[spare:].copy()
            self._recent[0], self._recent_rows = Rows(oldest.asset, oldest.tags, times, values), kept
        if self._closeups:
            self._closeups = [closeup for closeup in self._closeups if not closeup.is_complete]

    def thin(self, buckets: int) -> None:
        self.curves, self.diagnoses = self.curves.thinned(buckets), self.diagnoses.thinned(buckets)
