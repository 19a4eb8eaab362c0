"""An asset's waveforms as rows of features, with its channels side by side."""

import math

import numpy as np
from msgspec import Struct

from driftwarden.errors import StateError, UserError
from driftwarden.models.vibration import feature_names
from driftwarden.schemas.migrations import assembly as migrations
from driftwarden.schemas.records import Samples, Waveform
from driftwarden.schemas.stored import require, stored
from driftwarden.schemas.times import SECOND
from driftwarden.stages.assembly.channel import Channel, ChannelState
from driftwarden.stages.assembly.settings import VibrationSettings

MOST_CHANNELS = 32
_LARGEST_SAMPLE = 1e12
_PATIENCE = 30 * SECOND  # a channel that is further behind another's last message but one is not waited for
_OVERLAP = 0.9  # windows share a row if they end less than this share of a window apart


@stored(migrations.waveforms_from_1)
class WaveformsState(Struct):
    channels: dict[str, ChannelState] = {}
    features: int = 0  # of each channel
    dropped: int = 0  # messages that were repeats, or came too late
    reached: int | None = None  # where the latest message's channel stood before it
    replay: bool = False

    def check(self) -> None:
        widths = {len(row.values) for channel in self.channels.values() for row in channel.waiting}
        require(widths <= {self.features}, "a waiting window has other features")


class WaveformWindows:
    """The tags are `CHANNEL.FEATURE`, without the features that a channel's rate cannot hold.

    A row waits for every channel. The channels are taken as known once one has sent a second message.
    """

    def __init__(self, asset: str, settings: VibrationSettings, state: WaveformsState) -> None:
        self.asset, self._settings, self.state = asset, settings, state
        self._features = [*feature_names(settings.geometry), "rpm"]
        if state.channels and state.features != len(self._features):
            raise StateError(f"`vibration.geometry` was added or removed since {asset} was saved")
        state.features = len(self._features)
        self._channels = {name: Channel(settings, channel) for name, channel in state.channels.items()}

    @property
    def end(self) -> int:
        return max((channel.end for channel in self.state.channels.values()), default=0)

    def is_earlier(self, waveform: Waveform) -> bool:
        channel = self._channels.get(waveform.channel)
        return channel is not None and channel.is_ahead_of(waveform)

    def push(self, waveform: Waveform) -> list[Samples]:
        """Raises `UserError` for a message that cannot be used, and then nothing has changed."""
        state = self.state
        _check(waveform)
        name, channel = waveform.channel, self._channels.get(waveform.channel)
        if channel is None and len(self._channels) == MOST_CHANNELS:
            raise UserError(f"an asset can have at most {MOST_CHANNELS} vibration channels")
        if channel is None or channel.is_reset_by(waveform):
            start = waveform.start
            earlier = [row for row in channel.state.waiting if row.time < start] if channel else []
            channel = Channel(self._settings, ChannelState(float(waveform.rate), start, start, earlier))
            self._channels[name], state.channels[name] = channel, channel.state
        elif channel.has_passed(waveform):
            state.dropped += 1
            return []
        else:
            state.reached = channel.state.end
        state.replay = waveform.replay
        channel.push(waveform)
        if state.reached is None:
            return []
        return self._release(
            [name for name, one in state.channels.items() if one.end > state.reached - _PATIENCE]
        )

    def finish(self) -> list[Samples]:
        """Gives the rows that were held back, at the end of a file."""
        for channel in self._channels.values():
            channel.finish()
        return self._release([])

    def _release(self, awaited: list[str]) -> list[Samples]:
        channels = self.state.channels
        names = sorted(channels)
        times, labels, rows = [], [], []
        while heads := {name: one.waiting[0] for name, one in channels.items() if one.waiting}:
            first = min(heads.values(), key=lambda row: (row.time, row.start))
            limit = first.time + _OVERLAP * (first.time - first.start)
            if any(name not in heads and channels[name].end < limit for name in awaited):
                break
            row, label = np.full((len(names), len(self._features)), np.nan), ""
            for index, name in enumerate(names):
                if name in heads and heads[name].time < limit:
                    row[index], label = channels[name].waiting.pop(0).values, label or heads[name].label
            times.append(first.time)
            labels.append(label)
            rows.append(row.ravel())
        if not rows:
            return []
        values = np.array(rows)
        held = np.flatnonzero(~np.isnan(values).all(axis=0))
        width = len(self._features)
        tags = tuple(f"{names[column // width]}.{self._features[column % width]}" for column in held.tolist())
        kept_labels = labels if any(labels) else None
        return [
            Samples(
                self.asset,
                tags,
                np.array(times),
                values.take(held, axis=1),
                None,
                kept_labels,
                self.state.replay,
            )
        ]


def _check(waveform: Waveform) -> None:
    samples = waveform.samples
    if samples.ndim != 1 or not len(samples):
        raise UserError("a waveform needs samples, of one channel")
    if not -_LARGEST_SAMPLE < samples.min() <= samples.max() < _LARGEST_SAMPLE:
        raise UserError(
            f"a waveform's samples must be numbers between -{_LARGEST_SAMPLE:g} and {_LARGEST_SAMPLE:g}"
        )
    if waveform.rpm is not None and not math.isfinite(waveform.rpm):
        raise UserError(f"a waveform's rpm must be a number, not {waveform.rpm}")
