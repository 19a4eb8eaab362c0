"""An asset's waveforms as rows of features, with its channels side by side."""

import math
from collections import deque

import numpy as np

from driftwarden.errors import StateError, UserError
from driftwarden.models.vibration import feature_names
from driftwarden.schemas.records import Samples, Waveform
from driftwarden.schemas.state import State, checked
from driftwarden.schemas.times import SECOND
from driftwarden.stages.assembly.channel import Channel, Row
from driftwarden.stages.assembly.settings import VibrationSettings

MOST_CHANNELS = 32
_LARGEST_SAMPLE = 1e12
_PATIENCE = 30 * SECOND  # a channel that is further behind another's last message but one is not waited for
_OVERLAP = 0.9  # windows share a row if they end less than this share of a window apart


class WaveformWindows:
    """The tags are `CHANNEL.FEATURE`, without the features that a channel's rate cannot hold.

    A row waits for every channel. The channels are taken as known once one has sent a second message.
    """

    def __init__(self, asset: str, settings: VibrationSettings) -> None:
        self.asset, self._settings = asset, settings
        self.dropped = 0  # messages that were repeats, or came too late
        self._features = [*feature_names(settings.geometry), "rpm"]
        self._channels: dict[str, Channel] = {}
        self._waiting: dict[str, deque[Row]] = {}
        self._reached: int | None = None  # where the latest message's channel stood before it
        self._replay = False

    def push(self, waveform: Waveform) -> list[Samples]:
        """Raises `UserError` for a message that cannot be used, and then nothing has changed."""
        _check(waveform)
        name, channel = waveform.channel, self._channels.get(waveform.channel)
        if channel is None and len(self._channels) == MOST_CHANNELS:
            raise UserError(f"an asset can have at most {MOST_CHANNELS} vibration channels")
        if channel is None or channel.is_reset_by(waveform):
            channel = self._channels[name] = Channel(float(waveform.rate), waveform.start, self._settings)
            self._waiting[name] = deque(
                row for row in self._waiting.get(name, ()) if row.time < waveform.start
            )
        elif channel.has_passed(waveform):
            self.dropped += 1
            return []
        else:
            self._reached = channel.end
        self._replay = waveform.replay
        self._waiting[name].extend(channel.push(waveform))
        if self._reached is None:
            return []
        return self._release(
            [name for name, one in self._channels.items() if one.end > self._reached - _PATIENCE]
        )

    def finish(self) -> list[Samples]:
        """Gives the rows that were held back, at the end of a file."""
        for name, channel in self._channels.items():
            self._waiting[name].extend(channel.finish())
        return self._release([])

    def _release(self, awaited: list[str]) -> list[Samples]:
        names = sorted(self._channels)
        times, labels, rows = [], [], []
        while heads := {name: queue[0] for name, queue in self._waiting.items() if queue}:
            first = min(heads.values(), key=lambda row: (row.time, row.start))
            limit = first.time + _OVERLAP * (first.time - first.start)
            if any(name not in heads and self._channels[name].end < limit for name in awaited):
                break
            row, label = np.full((len(names), len(self._features)), np.nan), ""
            for index, name in enumerate(names):
                if name in heads and heads[name].time < limit:
                    row[index], label = self._waiting[name].popleft().values, label or heads[name].label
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
                self.asset, tags, np.array(times), values.take(held, axis=1), None, kept_labels, self._replay
            )
        ]

    def state(self) -> State:
        return {
            "features": len(self._features),
            "dropped": self.dropped,
            "reached": self._reached,
            "replay": self._replay,
            "channels": [
                {"name": name, "channel": channel.state(), "waiting": list(self._waiting[name])}
                for name, channel in self._channels.items()
            ],
        }

    def restore(self, state: State) -> None:
        if state["channels"] and state["features"] != len(self._features):
            raise StateError(f"`vibration.geometry` was added or removed since {self.asset} was saved")
        self.dropped, self._reached, self._replay = state["dropped"], state["reached"], state["replay"]
        self._channels, self._waiting = {}, {}
        for saved in state["channels"]:
            self._channels[saved["name"]] = Channel.from_state(saved["channel"], self._settings)
            self._waiting[saved["name"]] = deque(
                Row(start, time, label, checked(values, float, len(self._features)))
                for start, time, label, values in saved["waiting"]
            )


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
