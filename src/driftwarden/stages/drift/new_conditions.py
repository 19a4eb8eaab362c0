"""Tells when an asset runs in conditions that its baseline did not hold, and what is learned there."""

import logging
from collections.abc import Sequence

from msgspec import Struct

from driftwarden.models.cdmp.detector import CDMPDetector
from driftwarden.models.cdmp.seasons import Learned
from driftwarden.schemas.stored import stored
from driftwarden.schemas.times import iso
from driftwarden.stages.wording import number, some_of

log = logging.getLogger(__name__)
_LOOK_EVERY = 64  # rows: fewer than a region is learned from, and enough to keep a border from chattering
_NAMED = 4  # conditions in a sentence


@stored()
class NewConditions(Struct):
    rows: int = 0  # since the last look
    is_outside: bool = False  # at that look
    logged: list[int] = []  # the times at which the present regions were learned

    @property
    def rows_until_look(self) -> int:
        return max(_LOOK_EVERY - self.rows, 1)

    def follow(self, asset: str, detectors: Sequence[CDMPDetector], rows: int) -> bool:
        """After the detectors have read so many more rows. Says whether the status has news."""
        was_outside, before, self.rows = self.is_outside, self.logged, self.rows + rows
        if self.rows >= _LOOK_EVERY:
            self.rows, self.is_outside = 0, detectors[0].in_new_conditions
        regions = _regions(detectors)
        self.logged = list(regions)
        if self.logged == before:
            return self.is_outside != was_outside
        for time in before:
            if time not in regions:
                log.info("%r: dropped the region that was learned at %s", asset, iso(time))
        for time, region in regions.items():
            if time not in before:
                log.info("%r: learned a region %s", asset, _describe(time, region))
        return True


def learned_notes(detectors: Sequence[CDMPDetector]) -> list[str]:
    return [f"Learned a region {_describe(time, region)}." for time, region in _regions(detectors).items()]


def _regions(detectors: Sequence[CDMPDetector]) -> dict[int, Learned]:
    return {region.time or 0: region for detector in detectors for region in detector.learned_regions}


def _describe(time: int, region: Learned) -> str:
    values = [f"{name} {number(value)}" for name, value in region.conditions.items()]
    return f"at {iso(time)}, for new conditions around {some_of(values, most=_NAMED)}"
