"""The 41 measured and 11 manipulated variables of Downs and Vogel (1993), in their usual order."""

from typing import NamedTuple


class Tag(NamedTuple):
    name: str  # ends with the unit
    usual: float  # the base operating point
    spread: float  # the healthy standard deviation, which is the unit of the plant's model


def _analyser(stream: str, **components: tuple[float, float]) -> dict[str, Tag]:
    return {f"{stream}_{c}": Tag(f"{stream}_{c}_molpct", *numbers) for c, numbers in components.items()}


TAGS = {
    "a_feed": Tag("a_feed_kscmh", 0.25052, 0.031),
    "d_feed": Tag("d_feed_kg_h", 3664.0, 35),
    "e_feed": Tag("e_feed_kg_h", 4509.3, 39),
    "ac_feed": Tag("ac_feed_kscmh", 9.3477, 0.08),
    "recycle": Tag("recycle_flow_kscmh", 26.902, 0.2),
    "reactor_feed": Tag("reactor_feed_kscmh", 42.339, 0.22),
    "reactor_p": Tag("reactor_pressure_kpa", 2705.0, 6.9),
    "reactor_l": Tag("reactor_level_pct", 75.0, 0.53),
    "reactor_t": Tag("reactor_temperature_degc", 120.4, 0.02),
    "purge": Tag("purge_rate_kscmh", 0.33712, 0.012),
    "separator_t": Tag("separator_temperature_degc", 80.109, 0.23),
    "separator_l": Tag("separator_level_pct", 50.0, 1.0),
    "separator_p": Tag("separator_pressure_kpa", 2633.7, 7.2),
    "separator_flow": Tag("separator_underflow_m3_h", 25.16, 1.0),
    "stripper_l": Tag("stripper_level_pct", 50.0, 1.0),
    "stripper_p": Tag("stripper_pressure_kpa", 3102.2, 6.2),
    "stripper_flow": Tag("stripper_underflow_m3_h", 22.949, 0.6),
    "stripper_t": Tag("stripper_temperature_degc", 65.731, 0.46),
    "steam": Tag("stripper_steam_kg_h", 230.31, 11),
    "work": Tag("compressor_work_kw", 341.43, 1.6),
    "reactor_water": Tag("reactor_water_outlet_degc", 94.599, 0.13),
    "condenser_water": Tag("condenser_water_outlet_degc", 77.297, 0.26),
    **_analyser("feed", a=(32.188, 0.29), b=(8.8933, 0.1), c=(26.383, 0.31)),
    **_analyser("feed", d=(6.882, 0.11), e=(18.776, 0.28), f=(1.6567, 0.025)),
    **_analyser("purge", a=(32.958, 0.35), b=(13.823, 0.1), c=(23.978, 0.38), d=(1.2565, 0.1)),
    **_analyser("purge", e=(18.579, 0.32), f=(2.2633, 0.026), g=(4.8436, 0.065), h=(2.2986, 0.054)),
    **_analyser("product", d=(0.01787, 0.01), e=(0.8357, 0.017), f=(0.09858, 0.01)),
    **_analyser("product", g=(53.724, 0.5), h=(43.828, 0.55)),
    "d_valve": Tag("d_feed_valve_pct", 63.053, 0.59),
    "e_valve": Tag("e_feed_valve_pct", 53.98, 0.44),
    "a_valve": Tag("a_feed_valve_pct", 24.644, 3.0),
    "ac_valve": Tag("ac_feed_valve_pct", 61.302, 1.3),
    "recycle_valve": Tag("recycle_valve_pct", 22.21, 0.49),
    "purge_valve": Tag("purge_valve_pct", 40.064, 1.5),
    "separator_valve": Tag("separator_valve_pct", 38.1, 3.0),
    "stripper_valve": Tag("stripper_valve_pct", 46.534, 2.4),
    "steam_valve": Tag("steam_valve_pct", 47.446, 2.9),
    "reactor_water_valve": Tag("reactor_water_valve_pct", 41.106, 0.55),
    "condenser_water_valve": Tag("condenser_water_valve_pct", 18.114, 1.4),
}
"""By their names in `plant`."""
