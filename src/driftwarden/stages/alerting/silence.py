"""An asset's `silence` episodes. Their times are the data's, so a tick and a gap in a file raise the same."""

from msgspec import Struct, field

from driftwarden.schemas.outputs import Alert
from driftwarden.schemas.stored import stored
from driftwarden.schemas.times import Duration
from driftwarden.stages.alerting.episodes import EpisodeAlerts, EpisodeState
from driftwarden.stages.settings import AssetSettings


@stored()
class SilenceState(Struct):
    episodes: EpisodeState = field(default_factory=EpisodeState)
    stuck_since: int | None = None


class SilenceAlerts:
    def __init__(self, asset: str, settings: AssetSettings, state: SilenceState) -> None:
        self.state = state
        self.episodes = EpisodeAlerts(asset, "silence", settings.severity.silence, state.episodes)
        self._even_when_off = settings.rows.silence is not None

    def passed(self, limit: int, last: int, off: bool) -> list[Alert]:
        """A machine that is off may have nothing to send."""
        if self.episodes.is_open or (off and not self._even_when_off):
            return []
        return [self.episodes.report(last + limit, last, f"No data for {Duration(limit)}.")]

    def stuck(self, cause: str | None, now: int, limit: int, last: int) -> list[Alert]:
        """Data that keeps coming and cannot be used must not show as healthy either."""
        state = self.state
        state.stuck_since = (state.stuck_since or now) if cause else None
        if state.stuck_since is None or now - state.stuck_since <= limit or self.episodes.is_open:
            return []
        return [self.episodes.report(last + limit, last, f"No usable data for {Duration(limit)}: {cause}.")]

    def end(self, time: int) -> list[Alert]:
        if not self.episodes.is_open:
            return []
        return [
            self.episodes.clear(
                max(time, self.episodes.state.last_time), "returned", "Data is arriving again."
            )
        ]
