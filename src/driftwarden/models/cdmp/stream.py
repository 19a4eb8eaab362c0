"""All that a fitted detector holds: a baseline, and what one stream has seen since."""

from typing import Annotated

import numpy as np
from msgspec import Struct

from driftwarden.models.cdmp.accepting import Accepted
from driftwarden.models.cdmp.baseline import Baseline
from driftwarden.models.cdmp.episode import DriftEpisode, new_episode
from driftwarden.models.cdmp.evidence import Evidence, new_evidence
from driftwarden.models.cdmp.history import History, new_history
from driftwarden.models.cdmp.inputs import Intake, new_intake
from driftwarden.models.cdmp.seasons import Seasons, new_seasons
from driftwarden.schemas.migrations import cdmp as migrations
from driftwarden.schemas.stored import Array, require, stored


@stored()
class Stream(Struct):
    history: History
    intake: Intake
    evidence: Evidence
    grains: Annotated[np.ndarray, Array(float, None)]  # as in `Loop`
    episode: DriftEpisode
    seasons: Seasons
    accepted: list[Accepted] = []  # oldest first
    present: int | None = None  # the one that the machine is in, if any
    accepting: bool = False  # an accept waits for rows


def new_stream(baseline: Baseline) -> Stream:
    layout, symptoms = baseline.layout, len(baseline.limits.reliance)
    return Stream(
        history=new_history(len(layout.tag_of), symptoms),
        intake=new_intake(layout),
        evidence=new_evidence(baseline.limits),
        grains=np.zeros(len(layout.tags)),
        episode=new_episode(symptoms),
        seasons=new_seasons(baseline),
    )


@stored(migrations.detector_from_1)
class DetectorState(Struct):
    baseline: Baseline
    stream: Stream

    def check(self) -> None:
        baseline, stream = self.baseline, self.stream
        tags, inputs, symptoms = (
            len(baseline.layout.tags),
            len(baseline.layout.tag_of),
            len(baseline.limits.reliance),
        )
        shapes = [
            (len(stream.intake.readings), len(stream.grains), tags),
            (
                len(stream.intake.inputs),
                stream.history.inputs.shape[1],
                stream.seasons.gathered.shape[1],
                inputs,
            ),
            (
                len(stream.history.bars),
                stream.episode.pool.signatures.shape[-1],
                *(len(a.offsets) for a in stream.accepted),
                symptoms,
            ),
            (stream.evidence.averages.shape, baseline.limits.limits.shape),
            (stream.seasons.excess.shape[1], baseline.layout.given),
        ]
        fits = all(len(set(same)) == 1 for same in shapes)
        require(
            fits and stream.present in (None, *range(len(stream.accepted))), "the stream has another baseline"
        )
        require(stream.history.course["novel_rows"][0] >= 0, "the rows in new conditions do not add up")
