import numpy as np
import pytest

from driftwarden.simulators import stream, truth
from driftwarden.simulators.presets import preset
from driftwarden.simulators.scenario import Compressor, Drift, Scenario


def readings(length, *drifts):
    blocks = list(stream(Scenario((Compressor("a", length=length, drifts=drifts),))))
    return dict(zip(blocks[0].tags, np.vstack([block.values for block in blocks]).T, strict=True))


def test_it_follows_the_seasons_and_stops_on_sundays():
    tags = readings("210d")
    january, july = slice(30 * 144), slice(180 * 144, None)
    assert tags["bearing_degc"][july].mean() - tags["bearing_degc"][january].mean() > 12
    stopped = tags["load_pct"] == 0
    assert stopped.argmax() == 4 * 144 and stopped.mean() == pytest.approx(8 / 168, abs=0.002)
    assert not tags["power_kw"][stopped].any() and tags["power_kw"][~stopped].min() > 40
    cooling = (tags["oil_degc"] - tags["ambient_degc"])[4 * 144 :]
    assert cooling[0] > 10 and abs(cooling[40]) < 2
    assert 0 <= tags["wind_deg"].min() < 1 and 359 < tags["wind_deg"].max() < 360


@pytest.mark.parametrize(
    ("fault", "moved"),
    [
        ("hot_bearing", "bearing_degc"),
        ("fouled_cooler", "oil_degc discharge_degc bearing_degc"),
        ("worn_rotors", "flow_m3_min power_kw vibration_mm_s oil_degc discharge_degc bearing_degc"),
    ],
)
def test_a_fault_moves_its_own_tags_from_its_start(fault, moved):
    healthy, faulty = readings(500), readings(500, Drift(300, fault=fault))
    assert [tag for tag in healthy if (healthy[tag] != faulty[tag]).any()] == moved.split()
    assert all((healthy[tag] == faulty[tag])[:300].all() for tag in healthy)


def test_the_preset_has_a_drift_of_each_type():
    events = truth(Scenario(preset("compressor")))
    assert [event.drift_type for event in events] == ["abrupt", "incremental", "recurrent"]
    assert events[0].description == "hot bearing"
