"""The diagnosis stage of one partition. Every alert leaves the pipeline from here."""

from collections.abc import Sequence

from driftwarden.schemas.outputs import Alert
from driftwarden.schemas.records import (
    FLEET,
    Record,
    Silence,
    Tick,
)
from driftwarden.schemas.state import pack, unpack
from driftwarden.stages.alerting.outages import Outages, OutagesState
from driftwarden.stages.assets import PerAsset
from driftwarden.stages.diagnosis.asset import AssetRecord, DiagnosisAsset, DiagnosisState
from driftwarden.stages.settings import ModelFor, SettingsFor

_FLEET_STATE = "fleet state"


class DiagnosisStage(PerAsset[DiagnosisAsset, DiagnosisState]):
    def __init__(self, settings_for: SettingsFor, models: ModelFor, live: bool) -> None:
        """A `live` stage gets ticks, and sends silence alerts round to be folded into outages."""
        super().__init__(
            "diagnosis state",
            DiagnosisState,
            lambda asset, state: DiagnosisAsset(asset, settings_for(asset), models(asset), state),
        )
        self._live = live
        self._severity = settings_for(FLEET).severity.silence
        self._outages = Outages(self._severity, OutagesState())

    def process(self, records: Sequence[Record]) -> list[Record]:
        results: list[Record] = []
        for record in records:
            if isinstance(record, AssetRecord):
                results += self._published(
                    self._to_change(record.asset).take(record, self._outages.state.now)
                )
            elif isinstance(record, Silence):
                self._changed.add(FLEET)
                results += self._outages.take(record.alert, record.replay)
            elif isinstance(record, Tick):
                results += self._tick(record.time)
        return results

    def _tick(self, time: int) -> list[Record]:
        self._changed.add(FLEET)
        results: list[Record] = [*self._outages.tick(time)]
        for asset in sorted(asset for asset, own in self._assets.items() if own.board.shelf.is_over(time)):
            results += self._published(self._to_change(asset).unshelve(self._outages.state.now))
        return results

    def _published(self, records: list[Record]) -> list[Record]:
        if not self._live:
            return records
        return [
            Silence(record, self.is_replay(record.asset))
            if isinstance(record, Alert) and record.kind == "silence"
            else record
            for record in records
        ]

    def finish(self) -> list[Record]:
        return []

    def save(self, key: str) -> bytes:
        return pack(_FLEET_STATE, self._outages.state) if key == FLEET else super().save(key)

    def restore(self, key: str, blob: bytes) -> None:
        if key == FLEET:
            self._outages = Outages(self._severity, unpack(_FLEET_STATE, blob, OutagesState))
        else:
            super().restore(key, blob)

    def is_replay(self, asset: str) -> bool:
        return (
            self._assets[asset].board.summary.replay if asset in self._assets else self._outages.state.replay
        )

    def open_episodes(self) -> int:
        return sum(len(own.board.open) for own in self._assets.values())
