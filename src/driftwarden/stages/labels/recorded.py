"""The labelled rows of whole recordings, as the pipeline would assemble them, for training."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import compress, pairwise

import numpy as np

from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Input, Label, Rows, Samples, Waveform, reject
from driftwarden.schemas.times import FAR_FUTURE, Span
from driftwarden.stages.assembly.assembler import Assembled, Assembler, AssemblerState
from driftwarden.stages.assembly.waveforms import WaveformsState, WaveformWindows
from driftwarden.stages.cuts import select
from driftwarden.stages.healthy_range import HealthyRange, Spans, without
from driftwarden.stages.labels import overlaps
from driftwarden.stages.sensors import shapes
from driftwarden.stages.sensors.sensors import Sensors, SensorsState
from driftwarden.stages.settings import AssetSettings, SettingsFor


def labelled_runs(records: Iterable[Input], settings_for: SettingsFor) -> tuple[list[Rows], list[Reject]]:
    """Each unbroken run that has a label, and what is wrong with the labels."""
    recordings: dict[str, _Recording] = {}
    labels: dict[str, dict[str, Label]] = defaultdict(dict)
    for record in records:
        if isinstance(record, Label):
            if overlaps.replaces(record, labels[record.asset].get(record.id, record)):
                labels[record.asset][record.id] = record
        elif isinstance(record, Samples | Waveform):
            if record.asset not in recordings:
                recordings[record.asset] = _Recording(record.asset, settings_for(record.asset))
            recordings[record.asset].add(record)
    runs: list[Rows] = []
    problems: list[Reject] = []
    for asset in sorted(recordings.keys() | labels.keys()):
        own = list(recordings[asset].runs()) if asset in recordings else []
        standing = [label for label in labels[asset].values() if label.label]
        problems += _problems(standing, own)
        if own and (healthy := settings_for(asset).drift.baseline):
            standing += _healthy_labels(healthy, settings_for(asset).drift.exclude, own)
        for label in standing:
            _apply(label, overlaps.rivals(label, standing), own)
        runs += [run for run in own if run.labels and any(run.labels)]
    return runs, problems


class _Recording:
    def __init__(self, asset: str, settings: AssetSettings) -> None:
        self._windows = WaveformWindows(asset, settings.vibration, WaveformsState())
        self._assembler = Assembler(asset, settings.rows, AssemblerState())
        self._sensors = Sensors(asset, settings, 0, SensorsState())
        self._parts: list[Rows] = []

    def add(self, record: Samples | Waveform) -> None:
        for samples in self._windows.push(record) if isinstance(record, Waveform) else [record]:
            self._keep(self._assembler.push(samples))

    def _keep(self, stretches: list[Assembled]) -> None:
        for stretch in stretches:
            self._parts += [part for part in self._sensors.process(stretch.rows) if isinstance(part, Rows)]

    def runs(self) -> Iterator[Rows]:
        for samples in self._windows.finish():
            self.add(samples)
        self._keep(self._assembler.flush(final=True))
        tags, parts = self._assembler.tags, self._parts
        if parts:  # a counter would tell the classes apart by when they came
            counts_up = shapes.counters(np.vstack([select(part, tags) for part in parts]))
            tags = tuple(compress(tags, ~counts_up)) or tags
        starts = [index for index, part in enumerate(parts) if index == 0 or part.after_gap]
        for start, end in pairwise([*starts, len(parts)]):
            run = parts[start:end]
            times, values = np.concatenate([p.times for p in run]), np.vstack([select(p, tags) for p in run])
            labels = [label for part in run for label in part.labels or [""] * len(part.times)]
            yield Rows(run[0].asset, tags, times, values, True, labels)


def _apply(label: Label, rivals: list[Label], runs: list[Rows]) -> None:
    outranks_inline = overlaps.rank(label.id) > overlaps.rank(overlaps.INLINE)
    for run in runs:
        assert run.labels is not None and label.label is not None
        for row in np.flatnonzero(overlaps.owned(label, rivals, run.times)).tolist():
            if outranks_inline or not run.labels[row]:
                run.labels[row] = label.label


def _problems(labels: list[Label], runs: list[Rows]) -> Iterator[Reject]:
    for index, label in enumerate(labels):
        yield from overlaps.disagreements(label, overlaps.rivals(label, labels[:index]))
        if not any(overlaps.covers(label, run.times).any() for run in runs):
            why = "its time range" if runs else f"the asset {label.asset}"
            yield reject(label, f"label {label.id} matches nothing: the files have no rows in {why}")


def _healthy_labels(healthy: HealthyRange, excluded: Spans, runs: list[Rows]) -> list[Label]:
    times = np.concatenate([run.times for run in runs])[: healthy.rows]
    after = Span(int(times[-1]) + 1, FAR_FUTURE)
    return overlaps.healthy_labels(
        runs[0].asset, without(healthy.spans_from(int(times[0])), [*excluded, after])
    )
