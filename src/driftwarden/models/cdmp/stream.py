"""All that a fitted detector holds: a baseline, and what one stream has seen since."""

from msgspec import Struct

from driftwarden.models.cdmp.baseline import Baseline
from driftwarden.models.cdmp.episode import DriftEpisode, new_episode
from driftwarden.models.cdmp.events import DriftEvent
from driftwarden.models.cdmp.history import History, new_history
from driftwarden.schemas.migrations import cdmp as migrations
from driftwarden.schemas.stored import require, stored


@stored()
class Stream(Struct):
    history: History
    episode: DriftEpisode
    accepting: bool = False  # an accept waits for rows
    undo: list[DriftEvent] = []  # the clear of each drift that this stream accepted, oldest first

    def check(self) -> None:
        widths = self.episode.pool.signatures.shape[-1], self.episode.signature.shape[-1]
        require(set(widths) == {len(self.history.tracks)}, "the signatures do not fit the tags")


def new_stream(baseline: Baseline) -> Stream:
    return Stream(new_history(baseline.accepted), new_episode(len(baseline.tags)))


@stored(migrations.detector_from_1)
class DetectorState(Struct):
    baseline: Baseline  # replaced, and never changed, when a drift is accepted
    stream: Stream

    def check(self) -> None:
        accepted, stream = self.baseline.accepted, self.stream
        added = len(accepted.tags) - self.baseline.modes
        require(
            stream.history.suits(accepted) and len(stream.undo) <= added, "the stream has another baseline"
        )
