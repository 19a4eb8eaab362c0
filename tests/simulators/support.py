import numpy as np

from driftwarden.simulators import stream
from driftwarden.simulators.scenario import Scenario, Tep
from driftwarden.simulators.tep.tags import TAGS

USUAL = np.array([tag.usual for tag in TAGS.values()])
SPREAD = np.array([tag.spread for tag in TAGS.values()])


def rows_of(machine, seed=0, **keys):
    blocks = list(stream(Scenario((machine,), seed=seed, **keys)))
    return np.vstack([block.values for block in blocks]), [
        label for block in blocks for label in block.labels or ()
    ]


def plant(length, *drifts, seed=0):
    """Each tag's deviation from the operating point, in healthy standard deviations."""
    rows, _ = rows_of(Tep("plant", length=length, drifts=drifts), seed)
    return dict(zip(TAGS, ((rows - USUAL) / SPREAD).T, strict=True))
