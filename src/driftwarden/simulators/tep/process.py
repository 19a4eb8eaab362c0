"""Runs the network in `plant`, three minutes to a row."""

from functools import cache

import numpy as np

from driftwarden.models.jit import kernel
from driftwarden.simulators.tep.plant import DISTURBANCES, NODES
from driftwarden.simulators.tep.tags import TAGS
from driftwarden.simulators.timeline import Stretch

_MINUTES = 3
_SETTLING_ROWS = 400  # run before the first row, so that it is as varied as any other

_NODE = np.dtype(
    [
        ("keep", "f8"),
        ("noise", "f8"),
        ("low", "f8"),
        ("high", "f8"),
        ("every", "i8"),
        ("stop", "i8"),  # its links end before this one
    ]
)
_LINK = np.dtype([("source", "u8"), ("gain", "f8")])
_EFFECT = np.dtype([("node", "i8"), ("source", "i8"), ("push", "f8"), ("stick", "f8")])

_INDEX = {name: index for index, name in enumerate(NODES)}
_SHOWN = np.array([_INDEX[name] for name in TAGS])
_USUAL = np.array([tag.usual for tag in TAGS.values()])
_SPREAD = np.array([tag.spread for tag in TAGS.values()])
_RESOLUTION = 10 ** (3 - np.floor(np.log10(_SPREAD)))  # steps per unit, a thousand or more to a spread


class Process:
    tags = tuple(tag.name for tag in TAGS.values())

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, self._minute = rng, 0
        self._values = np.zeros(len(NODES))
        self._values[_INDEX["step"]] = 1
        self.advance(Stretch([], 0, _SETTLING_ROWS))

    def advance(self, stretch: Stretch) -> tuple[np.ndarray, None]:
        effects, strengths = [], []
        for fault in dict.fromkeys(drift.fault for drift, _ in stretch.drifts):
            own = _effects(fault)
            effects += own
            strengths += [stretch.size(fault)] * len(own)
        count = len(stretch.rows)
        rows = np.empty((count, len(TAGS)))
        disturbed = np.array(effects, _EFFECT), np.array(strengths).reshape(len(effects), count)
        _run(*_network(), *disturbed, self._values, self._minute, self._rng, _SHOWN, rows)
        self._minute += _MINUTES * count
        return np.rint((_USUAL + _SPREAD * rows) * _RESOLUTION) / _RESOLUTION, None


def _effects(fault: str | None) -> list[tuple[int, int, float, float]]:
    _, pushes, sticks = DISTURBANCES[str(fault)]
    return [(_INDEX[node], _INDEX[source], size, 0.0) for node, source, size in pushes] + [
        (_INDEX[node], 0, 0.0, band) for node, band in sticks
    ]


@cache
def _network() -> tuple[np.ndarray, np.ndarray]:
    nodes, links = [], []
    for name, node in NODES.items():
        links += [(_INDEX[source], gain) for source, gain in node.inputs.items()]
        low, high = -node.limit, node.limit
        if tag := TAGS.get(name):  # nothing is negative, and no valve opens past 100%
            low = -tag.usual / tag.spread
            high = (100 - tag.usual) / tag.spread if tag.name.endswith("pct") else high
        nodes.append((node.keep, node.noise, low, high, node.every, len(links)))
    return np.array(nodes, _NODE), np.array(links, _LINK)


@kernel
def _run(
    nodes: np.ndarray,
    links: np.ndarray,
    effects: np.ndarray,
    strengths: np.ndarray,
    values: np.ndarray,
    minute: int,
    rng: np.random.Generator,
    shown: np.ndarray,
    rows: np.ndarray,
) -> None:
    push, stick = np.zeros(len(nodes)), np.zeros(len(nodes))
    for row in range(len(rows)):
        for _ in range(_MINUTES):
            minute += 1
            for index in range(len(effects)):
                push[effects[index].node] = stick[effects[index].node] = 0.0
            for index in range(len(effects)):
                effect = effects[index]
                push[effect.node] += strengths[index, row] * effect.push * values[effect.source]
                stick[effect.node] += strengths[index, row] * effect.stick
            first = 0
            for index in range(len(nodes)):
                node = nodes[index]
                if node.every == 1 or minute % node.every == 0:
                    value = node.keep * values[index] + push[index]
                    for link in range(first, node.stop):
                        value += links[link].gain * values[links[link].source]
                    if node.noise != 0:
                        value += node.noise * rng.standard_normal()
                    if abs(value - values[index]) >= stick[index]:
                        values[index] = min(max(value, node.low), node.high)
                first = node.stop
        for column in range(len(shown)):
            rows[row, column] = values[shown[column]]
