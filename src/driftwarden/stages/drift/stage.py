"""The drift stage of one partition."""

from collections.abc import Sequence

from driftwarden.errors import UserError
from driftwarden.models.cdmp.detector import CDMPDetector
from driftwarden.schemas.records import Input, Record, Tick, reject
from driftwarden.stages.assets import PerAsset
from driftwarden.stages.drift.asset import AssetWatch
from driftwarden.stages.settings import ModelFor, SettingsFor

MOST_ASSETS = 20_000


class DriftStage(PerAsset[AssetWatch]):
    def __init__(self, settings_for: SettingsFor, models: ModelFor) -> None:
        super().__init__("drift state", lambda asset: AssetWatch(asset, settings_for(asset), models(asset)))

    def process(self, records: Sequence[Record]) -> list[Record]:
        results: list[Record] = []
        for record in records:
            if isinstance(record, Tick):
                results += self._tick(record)
            elif isinstance(record, Input):
                results += self._take(record)
        return results

    def _take(self, record: Input) -> list[Record]:
        if len(self._watches) >= MOST_ASSETS and record.asset not in self._watches:
            return [reject(record, f"a partition takes at most {MOST_ASSETS:,} assets")]
        try:
            return self._watch(record.asset).take(record)
        except UserError as error:
            return [reject(record, str(error))]

    def _tick(self, tick: Tick) -> list[Record]:
        results: list[Record] = [tick]
        for asset in sorted(self._watches):
            watch = self._watches[asset]
            if not watch.is_idle:
                results += watch.tick(tick)
                self._changed.add(asset)
        return results

    def finish(self) -> list[Record]:
        return [record for asset in sorted(self._watches) for record in self._watch(asset).finish()]

    def detector(self, asset: str) -> CDMPDetector | None:
        return self._watches[asset].drift.detector if asset in self._watches else None
