"""The drift stage of one partition."""

from collections.abc import Callable, Sequence

from driftwarden.errors import UserError
from driftwarden.models.cdmp.detector import CDMPDetector
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Input, Record, Tick, reject
from driftwarden.stages.assets import PerAsset, defect
from driftwarden.stages.drift.asset import DriftAsset, DriftState
from driftwarden.stages.settings import ModelFor, SettingsFor

MOST_ASSETS = 20_000


class DriftStage(PerAsset[DriftAsset, DriftState]):
    def __init__(self, settings_for: SettingsFor, models: ModelFor) -> None:
        super().__init__(
            "drift state",
            DriftState,
            lambda asset, state: DriftAsset(asset, settings_for(asset), models(asset), state or DriftState()),
        )

    def process(self, records: Sequence[Record]) -> list[Record]:
        results: list[Record] = []
        for record in records:
            if isinstance(record, Tick):
                results += self._tick(record)
            elif isinstance(record, Input):
                results += self._take(record)
        return results

    def _take(self, record: Input) -> list[Record]:
        if len(self._assets) >= MOST_ASSETS and record.asset not in self._assets:
            return [reject(record, f"a partition takes at most {MOST_ASSETS:,} assets")]
        own = self._to_change(record.asset)
        try:
            return own.take(record)
        except UserError as error:
            return [reject(record, str(error))]
        except Exception as error:
            return [reject(record, self._failed(record.asset, error))]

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
        return results

    def finish(self) -> list[Record]:
        return [
            record for asset in sorted(self._assets) for record in self._guarded(asset, DriftAsset.finish)
        ]

    def detector(self, asset: str) -> CDMPDetector | None:
        """The first that was fitted for the asset."""
        return next(iter(self._assets[asset].drift.detectors), None) if asset in self._assets else None
