"""An asset's live waveforms and its earlier ones, each cut into windows apart from the other.

So a resend or a backlog never breaks a live window. The assembler gets the rows of both lanes, and tells
repeats, late rows and a wrong clock apart as it does for any tags.
"""

from msgspec import Struct, field

from driftwarden.schemas.records import Samples, Waveform
from driftwarden.schemas.stored import stored
from driftwarden.schemas.times import DAY, MINUTE
from driftwarden.stages.assembly.settings import VibrationSettings
from driftwarden.stages.assembly.waveforms import WaveformsState, WaveformWindows

_IDLE = 10 * MINUTE  # of live data with no earlier message: the backlog has ended
_FAR = 30 * DAY
_STUCK_REPEATS = 5  # of each channel


@stored()
class LanesState(Struct):
    live: WaveformsState = field(default_factory=WaveformsState)
    earlier: WaveformsState | None = None
    earlier_at: int = 0  # where the live lane stood at the latest earlier message
    repeated: int = 0  # messages, in lanes that have ended
    repeats_in_a_row: int = 0


class Lanes:
    def __init__(self, asset: str, settings: VibrationSettings, state: LanesState) -> None:
        self._asset, self._settings, self.state = asset, settings, state
        self._live = WaveformWindows(asset, settings, state.live)
        self._earlier = state.earlier and WaveformWindows(asset, settings, state.earlier)

    @property
    def repeated(self) -> int:
        state = self.state
        return state.repeated + state.live.dropped + (state.earlier.dropped if state.earlier else 0)

    @property
    def is_stuck(self) -> bool:
        """Whether the latest messages were all repeats."""
        return self.state.repeats_in_a_row > _STUCK_REPEATS * len(self.state.live.channels)

    def push(self, waveform: Waveform) -> list[Samples]:
        """Raises `UserError` for a message that cannot be used, and then nothing has changed."""
        before, blocks = self.repeated, self._route(waveform)
        self.state.repeats_in_a_row = self.state.repeats_in_a_row + 1 if self.repeated > before else 0
        return blocks

    def _route(self, waveform: Waveform) -> list[Samples]:
        state = self.state
        if not self._live.is_earlier(waveform):
            blocks = self._live.push(waveform)
            is_idle = self._earlier and self._live.end - state.earlier_at > _IDLE
            return self._end_earlier() + blocks if is_idle else blocks
        goes_on = self._earlier and not self._earlier.is_earlier(waveform)
        lane = self._earlier if goes_on else None
        lane = lane or WaveformWindows(self._asset, self._settings, WaveformsState())
        blocks = lane.push(waveform)
        ended = [] if goes_on else self._end_earlier()
        self._earlier, state.earlier, state.earlier_at = lane, lane.state, self._live.end
        return ended + blocks

    def follow(self, time: int) -> None:
        """`time` is that of a new live row. If the live lane is far ahead of it, its clock was wrong."""
        state = self.state
        if self._earlier and self._live.end - time > _FAR:
            state.repeated += state.live.dropped
            self._live, state.live = self._earlier, self._earlier.state
            self._earlier = state.earlier = None

    def finish(self) -> list[Samples]:
        return self._end_earlier() + self._live.finish()

    def _end_earlier(self) -> list[Samples]:
        if not (lane := self._earlier):
            return []
        self.state.repeated += lane.state.dropped
        self._earlier = self.state.earlier = None
        return lane.finish()
