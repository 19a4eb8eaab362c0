"""The drift stage of one partition."""

import logging
from collections.abc import Callable, Sequence

import numpy as np

from driftwarden.errors import UserError
from driftwarden.models.cdmp.detector import CDMPDetector
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import FLEET, Input, Record, Samples, Tick, reject
from driftwarden.schemas.state import pack, unpack
from driftwarden.stages.assets import PerAsset, defect
from driftwarden.stages.drift.asset import DriftAsset, DriftState
from driftwarden.stages.drift.lobby import Lobby, LobbyState
from driftwarden.stages.settings import ModelFor, SettingsFor

MOST_ASSETS = 20_000
MOST_NEWCOMERS = 1024
_LOBBY = "lobby"
_GAVE_WAY = "this asset sent too little to keep its place among many new names: check how assets are named"


class DriftStage(PerAsset[DriftAsset, DriftState]):
    def __init__(self, settings_for: SettingsFor, models: ModelFor) -> None:
        super().__init__(
            "drift state",
            DriftState,
            lambda asset, state: DriftAsset(asset, settings_for(asset), models(asset), state or DriftState()),
        )
        self._newcomers: set[str] = set()
        self._lobby = Lobby(LobbyState())
        self._has_warned = False

    def save(self, key: str) -> bytes:
        return pack(_LOBBY, self._lobby.state) if key == FLEET else super().save(key)

    def restore(self, key: str, blob: bytes) -> None:
        if key == FLEET:
            self._lobby = Lobby(unpack(_LOBBY, blob, LobbyState))
            return
        super().restore(key, blob)
        if self._assets[key].is_newcomer:
            self._newcomers.add(key)

    def process(self, records: Sequence[Record]) -> list[Record]:
        results: list[Record] = []
        for record in records:
            if isinstance(record, Tick):
                results += self._tick(record)
            elif isinstance(record, Input):
                results += self._receive(record)
        return results

    def _receive(self, record: Input) -> list[Record]:
        """Past half of the assets, a name must send enough for rows. A file has an end, and no lobby."""
        is_strict = len(self._assets) >= MOST_ASSETS // 2
        is_crowded = is_strict or len(self._newcomers) >= MOST_NEWCOMERS
        may_wait = isinstance(record, Samples) and record.origin and record.asset not in self._assets
        if not (record.asset in self._lobby or (may_wait and is_crowded)):
            return self._take(record)
        self._changed.add(FLEET)
        entering: Sequence[Input]
        if isinstance(record, Samples):
            entering = self._lobby.add(record, is_strict)
        else:
            entering = [*self._lobby.take(record.asset), record]
        results = [result for one in entering for result in self._take(one)]
        return results + [reject(samples, _GAVE_WAY) for samples in self._lobby.overflow()]

    def _take(self, record: Input) -> list[Record]:
        if record.asset not in self._assets and (refusal := self._admit(record)):
            return [reject(record, refusal)]
        own = self._to_change(record.asset)
        try:
            return own.take(record)
        except UserError as error:
            return [reject(record, str(error))]
        except Exception as error:
            return [reject(record, self._failed(record.asset, error))]
        finally:
            if record.asset in self._newcomers and not own.is_newcomer:
                self._newcomers.discard(record.asset)

    def _admit(self, record: Input) -> str | None:
        """Says why there is no room for a new asset."""
        if len(self._assets) >= MOST_ASSETS:
            return f"a partition takes at most {MOST_ASSETS:,} assets"
        self._newcomers.add(record.asset)
        if len(self._newcomers) >= MOST_NEWCOMERS // 2 and record.origin and not self._has_warned:
            self._has_warned = True
            logging.getLogger(__name__).warning(
                "%d assets of one partition, such as %r, have sent only once so far: "
                "if the fleet is not that large, check how assets are named",
                len(self._newcomers),
                record.asset,
            )
        return None

    def _guarded(self, asset: str, step: Callable[[DriftAsset], list[Record]]) -> list[Record]:
        try:
            return step(self._to_change(asset))
        except Exception as error:
            return [Reject(self._failed(asset, error), asset=asset)]

    def _failed(self, asset: str, error: Exception) -> str:
        """The asset keeps what it has learned: starting afresh could learn a fault as healthy."""
        return defect(error, asset, self._assets[asset].count_failure() == 1)

    def _tick(self, tick: Tick) -> list[Record]:
        results: list[Record] = [tick]
        for asset in sorted(self._assets):
            if not self._assets[asset].is_idle:
                results += self._guarded(asset, lambda own: own.tick(tick))
        self._newcomers = {asset for asset in self._newcomers if self._assets[asset].is_newcomer}
        return results

    def watched(self) -> list[tuple[int, int]]:
        return [span for own in self._assets.values() if (span := own.watched)]

    def finish(self, watched: Sequence[tuple[int, int]] | None = None) -> list[Record]:
        """`watched` is that of all stages of the run. An asset that stops while others go on is silent."""
        starts, ends = np.array(self.watched() if watched is None else watched, np.int64).reshape(-1, 2).T

        def finish(own: DriftAsset) -> list[Record]:
            return own.finish(
                int(ends[starts <= span[1]].max(initial=span[1])) if (span := own.watched) else None
            )

        return [record for asset in sorted(self._assets) for record in self._guarded(asset, finish)]

    def detector(self, asset: str) -> CDMPDetector | None:
        """The first that was fitted for the asset."""
        return next(iter(self._assets[asset].drift.detectors), None) if asset in self._assets else None
