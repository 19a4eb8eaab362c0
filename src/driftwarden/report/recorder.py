"""Keeps what the pages need of the pipeline's results, in bounded memory."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from driftwarden.report.story import FEWEST_BUCKETS, MOST_BUCKETS, Episode, Story
from driftwarden.schemas.outputs import Alert, Diagnosis, Reject, Status
from driftwarden.schemas.records import Record, Rows

MOST_CELLS = 4_000_000
"""Buckets times tags and classes over the whole fleet, at 24 bytes each. More assets, coarser curves."""

MOST_CLOSEUPS = 400
MOST_REASONS = 100


class Recorder:
    """Takes the results of both stages, in any grouping."""

    def __init__(self) -> None:
        self.stories: dict[str, Story] = {}
        self.rejects = 0
        self.reasons: Counter[str] = Counter()
        self.examples: dict[str, Reject] = {}  # the first for each reason
        self._buckets = MOST_BUCKETS
        self._columns = 0
        self._closeups = 0

    def add(self, records: Iterable[Record]) -> None:
        with_rows: set[Story] = set()
        raised: list[tuple[Story, Episode]] = []
        diagnoses: dict[str, list[Diagnosis]] = defaultdict(list)
        for record in records:
            if isinstance(record, Rows):
                if len(record.times):
                    with_rows.add(self._add_rows(record))
            elif isinstance(record, Diagnosis):
                diagnoses[record.asset].append(record)
            elif isinstance(record, Alert):
                story = self.story(record.asset)
                raised.append((story, story.add_alert(record)))
            elif isinstance(record, Status):
                self.story(record.asset).status = record
            elif isinstance(record, Reject):
                self._add_reject(record)
        for asset, own in diagnoses.items():
            story = self.story(asset)
            known = story.columns
            story.add_diagnoses(own)
            self._share_memory(story.columns - known)
        for story, episode in raised:
            self._look_closely(story, episode)
        for story in with_rows:
            story.release_rows()

    def story(self, asset: str) -> Story:
        if asset not in self.stories:
            self.stories[asset] = Story(self._buckets)
        return self.stories[asset]

    def _add_rows(self, rows: Rows) -> Story:
        story = self.story(rows.asset)
        known = story.columns
        story.add_rows(rows)
        self._share_memory(story.columns - known)
        return story

    def _share_memory(self, new_columns: int) -> None:
        self._columns += new_columns
        while self._columns * self._buckets > MOST_CELLS and self._buckets > FEWEST_BUCKETS:
            self._buckets //= 2
            for other in self.stories.values():
                other.thin(self._buckets)

    def _look_closely(self, story: Story, episode: Episode) -> None:
        wanted = episode.closeup is None and episode.steps[0].tags and story.curves.rows
        if wanted and self._closeups < MOST_CLOSEUPS:
            self._closeups += 1
            story.look_closely(episode)

    def _add_reject(self, reject: Reject) -> None:
        self.rejects += 1
        if reject.asset in self.stories:
            self.stories[reject.asset].rejects += 1
        if reject.reason in self.reasons or len(self.reasons) < MOST_REASONS:
            self.reasons[reject.reason] += 1
            self.examples.setdefault(reject.reason, reject)
