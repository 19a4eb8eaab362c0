"""What one stream has seen: its recent rows, and how it stands with each accepted concept."""

from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.cdmp.accepted import Accepted
from driftwarden.models.cdmp.evidence import AVERAGE, GAUGE
from driftwarden.models.residuals import READING, new_memory
from driftwarden.schemas.stored import Array, require, stored

RECENT = 384  # rows kept
BLOCK, BLOCKS = 32, 64  # older rows are kept as means of blocks
NO_TIME = np.iinfo(np.int64).min
LONG_AGO = -(1 << 40)

COURSE = np.dtype(
    [
        ("row", "i8"),  # rows seen
        ("time", "i8"),  # of the last one
        ("mode", "i8"),  # the accepted concept that fits best
        ("mode_since", "i8"),
        ("outside", "i8"),  # consecutive rows outside every region
        ("pressure", "f8"),  # from those rows; 1 raises an episode
        ("longest_outside", "i8"),
        ("last_outside", "i8"),
        ("weight", "i8"),  # rows of this episode outside
        ("repeats", "i8"),  # episodes that each came soon after the one before
        ("calm", "f8"),  # rows inside since the last one outside
        ("calm_needed", "f8"),
        ("due", "i8"),  # the loop stops once this many rows are seen
        ("block", "i8"),  # rows to a block
    ]
)
TRACK = np.dtype(
    [
        ("origin", "f8"),  # recent rows are kept relative to it, to fit float32
        ("involved", "i4", 3),  # which of its SIGNATURE_VIEWS show the open episode
    ]
)


@stored()
class History(NamedTuple):
    course: Annotated[np.ndarray, Array(COURSE, 1)]
    tracks: Annotated[np.ndarray, Array(TRACK, None)]  # for each tag
    rows: Annotated[np.ndarray, Array(np.float32, None, "tracks")]  # a ring
    blocks: Annotated[np.ndarray, Array(np.float32, None, 3, "tracks")]  # a ring: level, residual, its square
    times: Annotated[np.ndarray, Array(np.int64, "rows")]
    block_times: Annotated[np.ndarray, Array(np.int64, "blocks")]  # of each block's first row
    # For each concept: a `Memory`, and the stream's half of an `Evidence`.
    readings: Annotated[np.ndarray, Array(READING, None, "tracks")]
    inputs: Annotated[np.ndarray, Array(np.float32, "readings", None, 3, None)]
    averages: Annotated[np.ndarray, Array(AVERAGE, "readings", "tracks")]
    gauge: Annotated[np.ndarray, Array(GAUGE, "readings", 1)]

    def check(self) -> None:
        course = self.course[0]
        require(len(self.rows) and len(self.blocks) and course["block"] > 0, "a ring is empty")
        require(course["row"] >= 0 and 0 <= course["mode"] < len(self.readings), "the course is lost")

    def suits(self, accepted: Accepted) -> bool:
        concepts, groups, inputs, _ = accepted.weights.shape
        return (self.readings.shape, self.inputs.shape) == (
            accepted.tags.shape,
            (concepts, groups, 3, inputs),
        )

    def without(self, concept: int) -> "History":
        own = _new_concepts(len(self.tracks), 0)
        return self._replace(**{name: np.delete(getattr(self, name), concept, axis=0) for name in own})

    def with_new_concept(self) -> "History":
        new = _new_concepts(len(self.tracks), 1)
        # The view keeps each dtype the same object, which numba needs to dispatch quickly.
        return self._replace(
            **{name: np.concatenate([getattr(self, name), one]).view(one.dtype) for name, one in new.items()}
        )


def new_history(accepted: Accepted) -> History:
    concepts, n_tags = accepted.tags.shape
    history = History(
        course=np.zeros(1, COURSE),
        tracks=np.zeros(n_tags, TRACK),
        rows=np.zeros((RECENT, n_tags), np.float32),
        blocks=np.zeros((BLOCKS, 3, n_tags), np.float32),
        times=np.zeros(RECENT, np.int64),
        block_times=np.zeros(BLOCKS, np.int64),
        **_new_concepts(n_tags, concepts),
    )
    history.course["block"], history.course["last_outside"], history.course["due"] = BLOCK, LONG_AGO, -1
    history.tracks["origin"] = np.nan_to_num(accepted.tags["centre"][0])
    return history


def _new_concepts(n_tags: int, count: int) -> dict[str, np.ndarray]:
    memory = new_memory(n_tags)
    return {
        "readings": memory.readings[None].repeat(count, axis=0),
        "inputs": memory.inputs[None].repeat(count, axis=0),
        "averages": np.zeros((count, n_tags), AVERAGE),
        "gauge": np.zeros((count, 1), GAUGE),
    }
