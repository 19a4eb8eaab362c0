"""A scenario's machines, as one stream of records in order of arrival."""

import heapq
import zlib
from collections.abc import Iterator
from operator import itemgetter
from typing import Protocol

import numpy as np

from driftwarden.schemas.records import Label, Samples, Waveform
from driftwarden.schemas.times import to_micros
from driftwarden.simulators.bearing import Rig
from driftwarden.simulators.classic import classic_source
from driftwarden.simulators.compressor import Package
from driftwarden.simulators.dirt import Timed, soiled
from driftwarden.simulators.scenario import Bearing, Compressor, Dirt, Machine, Scenario, Tep
from driftwarden.simulators.timeline import Stretch, late_labels, spells, usual_class

_ROWS_AT_ONCE = 256


class Source(Protocol):
    """A machine that gives rows of tags."""

    tags: tuple[str, ...]

    def advance(self, stretch: Stretch) -> tuple[np.ndarray, list[str] | None]:
        """The next rows, and their classes if it is a classification stream."""


def stream(scenario: Scenario, *, single_rows: bool = False) -> Iterator[Samples | Waveform | Label]:
    """Memory does not grow with the length. An asset's values depend on the seed, its name and its machine.

    Rows come in blocks, unless there is dirt or `single_rows` asks for what a gateway would send.
    """
    dirty = scenario.dirt != Dirt()
    labels = [(label.reported or 0, label) for label in late_labels(scenario)]
    reports: dict[str, list[int]] = {}
    for reported, label in labels:
        reports.setdefault(label.asset, []).append(reported)
    feeds: list[Iterator[Timed]] = []
    for machine in scenario.machines:
        for asset in machine.assets:
            seed = [scenario.seed, zlib.crc32(asset.encode())]
            if isinstance(machine, Bearing):
                own = [_waveforms(scenario, machine, asset, seed, n) for n in range(len(machine.channels))]
            else:
                blocks = _blocks(scenario, machine, asset, seed)
                own = [_cut(blocks, None if dirty or single_rows else reports.get(asset, []))]
            for number, feed in enumerate(own):
                rng = np.random.default_rng([*seed, 0, number + 1])
                feeds.append(soiled(feed, scenario.dirt, machine.step, rng) if dirty else feed)
    return (record for _, record in heapq.merge(labels, *feeds, key=itemgetter(0)))


def _source(machine: Machine, seed: list[int], start: int) -> Source:
    if isinstance(machine, Compressor):
        return Package(np.random.default_rng(seed), start, machine.step)
    if isinstance(machine, Tep):
        from driftwarden.simulators.tep.process import Process  # only this one needs numba

        return Process(np.random.default_rng(seed))
    return classic_source(machine, seed)


def _blocks(scenario: Scenario, machine: Machine, asset: str, seed: list[int]) -> Iterator[Samples]:
    start, step, rows = to_micros(scenario.start), int(machine.step), machine.rows
    source, all_spells = _source(machine, seed, start), spells(machine)
    for first in range(0, rows, _ROWS_AT_ONCE):
        stretch = Stretch(all_spells, first, min(first + _ROWS_AT_ONCE, rows))
        values, labels = source.advance(stretch)
        if labels is None and scenario.labelled:
            labels = stretch.faults()
        yield Samples(asset, source.tags, start + stretch.rows * step, values, labels=labels, replay=True)


def _cut(blocks: Iterator[Samples], times: list[int] | None) -> Iterator[Timed]:
    """Cuts blocks at these times, or with None into single rows."""
    for block in blocks:
        count = len(block.times)
        edges = range(count + 1) if times is None else sorted({0, count, *block.times.searchsorted(times)})
        for part in map(slice, edges, edges[1:]):
            labels = block.labels and block.labels[part]
            piece = Samples(
                block.asset, block.tags, block.times[part], block.values[part], None, labels, True
            )
            yield int(piece.times[0]), piece


def _waveforms(
    scenario: Scenario, machine: Bearing, asset: str, seed: list[int], index: int
) -> Iterator[Timed]:
    rig, all_spells = Rig(machine, seed, index), spells(machine)
    for row in range(machine.rows):
        stretch = Stretch(all_spells, row, row + 1)
        samples, rpm = rig.record(stretch)
        start = to_micros(scenario.start) + row * machine.step
        label = stretch.faults(usual_class(machine))[0] if scenario.labelled else ""
        yield (
            start,
            Waveform(asset, start, float(machine.rate), samples, machine.channels[index], rpm, label, True),
        )
