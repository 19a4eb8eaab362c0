"""An asset's `silence` episodes. Their times are the data's, so a tick and a gap in a file raise the same."""

from driftwarden.schemas.outputs import Alert
from driftwarden.schemas.state import State
from driftwarden.schemas.stored import from_state, to_state
from driftwarden.schemas.times import Duration
from driftwarden.stages.alerting.episodes import EpisodeAlerts, EpisodeState
from driftwarden.stages.settings import AssetSettings


class SilenceAlerts:
    def __init__(self, asset: str, settings: AssetSettings) -> None:
        self.episodes = EpisodeAlerts(asset, "silence", settings.severity.silence, EpisodeState())
        self._even_when_off = settings.rows.silence is not None
        self._stuck_since: int | None = None

    def passed(self, limit: int, last: int, off: bool) -> list[Alert]:
        """A machine that is off may have nothing to send."""
        if self.episodes.is_open or (off and not self._even_when_off):
            return []
        return [self.episodes.report(last + limit, last, f"No data for {Duration(limit)}.")]

    def stuck(self, cause: str | None, now: int, limit: int, last: int) -> list[Alert]:
        """Data that keeps coming and cannot be used must not show as healthy either."""
        self._stuck_since = (self._stuck_since or now) if cause else None
        if self._stuck_since is None or now - self._stuck_since <= limit or self.episodes.is_open:
            return []
        return [self.episodes.report(last + limit, last, f"No usable data for {Duration(limit)}: {cause}.")]

    def end(self, time: int) -> Alert:
        return self.episodes.clear(
            max(time, self.episodes.state.last_time), "returned", "Data is arriving again."
        )

    def state(self) -> State:
        return {"episodes": to_state(self.episodes.state), "stuck_since": self._stuck_since}

    def restore(self, state: State) -> None:
        self.episodes.state = from_state(EpisodeState, state["episodes"])
        self._stuck_since = state["stuck_since"]
