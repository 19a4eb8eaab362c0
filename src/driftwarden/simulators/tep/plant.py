"""The plant and its controllers, as a network of linear lags with limits and sticking valves.

Every node is a deviation from the operating point; one that is a tag counts in that tag's healthy
standard deviations. Once a minute the nodes are updated in the order given, so an input from further
down is a minute old.
"""

import math
from typing import NamedTuple


class Node(NamedTuple):
    """Every `every` minutes: value = keep * value + the weighted inputs + noise."""

    keep: float
    inputs: dict[str, float]
    noise: float = 0
    every: int = 1
    limit: float = math.inf


def now(noise: float = 0, **inputs: float) -> Node:
    return Node(0, inputs, noise)


def gauge(noise: float = 0, **inputs: float) -> Node:
    """An instrument that no fast loop reads, so once a row is enough."""
    return Node(0, inputs, noise, every=3)


def lag(minutes: float, noise: float = 0, **gains: float) -> Node:
    """Settles at the weighted inputs, around which it wanders with the standard deviation `noise`."""
    keep = math.exp(-1 / minutes)
    return Node(
        keep, {name: gain * (1 - keep) for name, gain in gains.items()}, noise * math.sqrt(1 - keep**2)
    )


def integral(limit: float, **per_hour: float) -> Node:
    """A controller's integral action, which winds up no further than `limit`."""
    return Node(1, {name: gain / 60 for name, gain in per_hour.items()}, limit=limit)


def analyser(minutes: int, name: str, noise: float, **inputs: float) -> dict[str, Node]:
    """Takes a sample, reports it one cycle later, and holds that for a cycle."""
    sample = f"{name}_sample"
    return {name: Node(0, {sample: 1}, every=minutes), sample: Node(0, inputs, noise, every=minutes)}


NODES = {
    # What disturbances are made of.
    "step": Node(1, {}),
    "quick": lag(12, 1),
    "hourly": lag(70, 1),
    "swell": lag(30, hourly=1),
    "hourly_too": lag(100, 1),
    "daily": lag(400, 1),
    "creep": lag(60, daily=1),
    # Where they enter.
    "less_a": now(),
    "more_b": now(),
    "d_heat": now(),
    "c_heat": now(),
    "kinetics": now(),
    "reactor_inlet": now(),
    "condenser_inlet": now(),
    # Feeds. Analysers of the reactor's feed set A, D and E, and its level sets the mixed feed.
    "a_trim": integral(25, feed_a=-1.25),
    "a_valve": now(feed_a=-0.818, a_trim=1),
    "a_feed": now(0.162, a_valve=1),
    "d_trim": integral(40, feed_d=-0.192),
    "d_valve": now(0.73, feed_d=-0.66, d_trim=1),
    "d_flow": lag(2, d_valve=1),
    "d_feed": gauge(0.787, d_flow=0.914),
    "e_trim": integral(40, feed_e=-0.391),
    "e_valve": now(0.572, feed_e=-0.756, e_trim=1),
    "e_flow": lag(2, e_valve=1),
    "e_feed": gauge(0.715, e_flow=0.906),
    "ac_trim": integral(40, reactor_l=-0.236),
    "ac_demand": lag(4, reactor_l=-0.728, ac_trim=1),
    "ac_opening": integral(30, ac_demand=1.73, ac_feed=-0.795),
    "ac_valve": now(0.953, ac_opening=1),
    "ac_flow": lag(3, ac_opening=2.36),
    "ac_feed": now(0.87, ac_flow=1),
    # What the reactor and the gas loop hold.
    "a": lag(300, 0.479, a_feed=4.25, less_a=-1.67, c=-0.016, ac_flow=2.36, kinetics=-0.615, cooling=0.021),
    "b": lag(500, 0.187, more_b=2.19, purge=-1.98, ac_flow=0.098),
    "c": lag(100, 0.137, less_a=0.889, ac_flow=2.84, a=-0.568, kinetics=0.383, cooling=-0.592),
    "d": lag(30, d_flow=0.369, kinetics=-0.267),
    "e": lag(120, 0.129, e_flow=0.47, a=-0.846, c=0.449, more_b=-0.045, kinetics=-0.332, cooling=0.166),
    "f": lag(300, 0.043, purge=-0.77, less_a=0.024, kinetics=0.358),
    "liquid": lag(
        60, 0.258, ac_flow=0.107, less_a=0.003, more_b=0.02, c=0.906, kinetics=0.467, cooling=0.607
    ),
    "pressure": lag(
        12, 0.346, a=0.706, c=1.67, b=0.455, e=0.136, ac_flow=-0.035, cooling=0.259, kinetics=-0.59
    ),
    "reactor_l": now(0.854, liquid=1),
    "reactor_p": gauge(0.051, pressure=0.864),
    "separator_p": gauge(0.139, pressure=0.837, ac_flow=0.182),
    "stripper_p": gauge(0.235, pressure=0.764, c=0.145, a=-0.39, ac_flow=0.109),
    "reactor_feed": gauge(0.971, ac_flow=0.283, a_feed=0.119),
    # The compressor, under flow control, and the purge, which holds the inert B.
    "compression": lag(8, 0.052, a=1.44, pressure=0.13, e=-0.52, c=0.177, cooling=0.033),
    "work": gauge(0.065, compression=1.61),
    "recycle": gauge(1),
    "recycle_valve": gauge(recycle=-0.342, compression=1.24, pressure=0.238),
    "purge_trim": integral(40, purge_b=0.61),
    "purge_valve": now(purge_b=0.727, purge_trim=1, pressure=-0.299),
    "purge": now(0.395, purge_valve=1, pressure=0.105),
    # The reactor's cooling: a fast loop from its temperature to the water valve.
    "reactor_water_position": now(reactor_water_valve=1),
    "jacket": lag(1, reactor_inlet=1, reactor_water_position=-1),
    "heat": lag(2, 0.495, jacket=1.34, d_flow=1.1, d_heat=1),
    "reactor_t": now(0.802, heat=1),
    "water_trim": integral(70, reactor_t=10.1),
    "reactor_water_valve": now(reactor_t=0.879, water_trim=1),
    "reactor_water": gauge(0.582, jacket=0.199, d_flow=-0.98, d_heat=-0.5, pressure=-0.209),
    # The condenser, whose water sets the production rate, and the separator.
    "condenser_trim": integral(50, cooling=0.303, stripper_flow=0.832),
    "condenser_water_valve": now(stripper_flow=-0.937, condenser_trim=1),
    "condenser_water_position": now(condenser_water_valve=1),
    "cooling": lag(8, condenser_inlet=5.97, condenser_water_position=-5.79),
    "separator_heat": lag(5, 0.603, cooling=0.354, pressure=-0.597, purge=0.095),
    "separator_t": gauge(0.28, separator_heat=0.996),
    "condenser_water": gauge(0.881, cooling=0.216, separator_heat=0.274, purge=0.146),
    "separator_l": gauge(1, cooling=-0.025, liquid=0.015),
    "separator_valve": gauge(separator_l=1),
    "separator_flow": gauge(1, cooling=-0.054),
    # The stripper: E in the product sets its temperature, through the steam.
    "stripper_l": gauge(1, cooling=-0.024),
    "stripper_valve": gauge(stripper_l=1),
    "stripper_flow": now(1, cooling=0.058),
    "steam_trim": integral(16, product_e=1.03),
    "steam_valve": lag(20, product_e=0.145, steam_trim=1),
    "steam": gauge(0.174, steam_valve=0.981, pressure=0.023),
    "stripper_heat": lag(15, 0.142, steam_valve=0.71, separator_heat=0.343, c_heat=1, ac_flow=-0.119),
    "stripper_t": gauge(0.028, stripper_heat=1.23),
    "residue": lag(
        50, 0.159, stripper_heat=-0.862, e=0.638, a=-0.592, pressure=0.141, ac_flow=-0.61, purge=-0.131
    ),
    # Gas chromatographs on the reactor's feed, the purge and the product.
    **analyser(6, "feed_a", 0.884, a=1.52),
    **analyser(6, "feed_b", 1.07, b=0.768),
    **analyser(6, "feed_c", 0.799, c=0.744, a=-0.541),
    **analyser(6, "feed_d", 0.988, d=0.504),
    **analyser(6, "feed_e", 0.879, e=1.28, pressure=-0.391),
    **analyser(6, "feed_f", 1.01, f=0.985),
    **analyser(6, "purge_a", 0.686, a=2.03),
    **analyser(6, "purge_b", 1.1, b=1),
    **analyser(6, "purge_c", 0.704, c=0.921, a=-0.783),
    **analyser(6, "purge_d", 1, d=0.551),
    **analyser(6, "purge_e", 0.826, e=1.48, pressure=-0.45),
    **analyser(6, "purge_f", 1.03, f=1.21),
    **analyser(6, "purge_g", 0.794, separator_heat=0.55, pressure=-0.113),
    **analyser(6, "purge_h", 0.935, separator_heat=0.333, pressure=-0.058),
    **analyser(15, "product_d", 1, d=0.091),
    **analyser(15, "product_e", 0.67, residue=1),
    **analyser(15, "product_f", 1, f=0.127, residue=0.135),
    **analyser(15, "product_g", 1, kinetics=0.092),
    **analyser(15, "product_h", 1.01, kinetics=-0.093),
}


class Disturbance(NamedTuple):
    description: str
    pushes: tuple[tuple[str, str, float], ...] = ()  # adds to a node: another node, times a size
    sticks: tuple[tuple[str, float], ...] = ()  # a node stays put until it is asked to move this far


DISTURBANCES = {
    "idv1": Disturbance("step in the A/C ratio of the mixed feed", (("less_a", "step", 25.9),)),
    "idv2": Disturbance("step in the B content of the mixed feed", (("more_b", "step", 28.6),)),
    "idv3": Disturbance("step in the D feed's temperature", (("d_heat", "step", 1),)),
    "idv4": Disturbance(
        "step in the reactor's cooling water temperature", (("reactor_inlet", "step", 6.89),)
    ),
    "idv5": Disturbance(
        "step in the condenser's cooling water temperature", (("condenser_inlet", "step", 4.13),)
    ),
    "idv6": Disturbance("loss of the A feed", (("a_feed", "step", -34),)),
    "idv7": Disturbance("loss of pressure in the C header", (("ac_flow", "step", -7.53),)),
    "idv8": Disturbance(
        "random variation of the mixed feed's composition",
        (("less_a", "swell", 10.7), ("more_b", "hourly_too", 10.4)),
    ),
    "idv9": Disturbance("random variation of the D feed's temperature", (("d_heat", "hourly", 0.7),)),
    "idv10": Disturbance("random variation of the C feed's temperature", (("c_heat", "hourly", 1.57),)),
    "idv11": Disturbance(
        "random variation of the reactor's cooling water temperature", (("reactor_inlet", "quick", 8.61),)
    ),
    "idv12": Disturbance(
        "random variation of the condenser's cooling water temperature", (("condenser_inlet", "quick", 2.71),)
    ),
    "idv13": Disturbance("slow drift of the reaction kinetics", (("kinetics", "creep", 19.5),)),
    "idv14": Disturbance("sticking reactor cooling water valve", sticks=(("reactor_water_position", 33.0),)),
    "idv15": Disturbance("sticking condenser cooling water valve", sticks=(("condenser_water_position", 2),)),
}
