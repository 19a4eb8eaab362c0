import numpy as np
import pytest

from driftwarden.simulators.scenario import Drift, Tep
from driftwarden.simulators.tep.plant import DISTURBANCES, NODES
from driftwarden.simulators.tep.process import Process
from driftwarden.simulators.tep.tags import TAGS
from driftwarden.simulators.timeline import Stretch, spells
from tests.simulators.support import SPREAD, USUAL, plant, rows_of


def test_the_healthy_plant_stays_at_its_operating_point():
    tags = plant(20_000)
    assert len(tags) == 52
    assert max(abs(values.mean()) for values in tags.values()) < 0.2
    assert all(0.75 < values.std() < 1.4 for values in tags.values())


@pytest.mark.parametrize(("tag", "rows"), [("feed_a", 2), ("purge_h", 2), ("product_e", 5)])
def test_analysers_sample_and_hold(tag, rows):
    changes = np.flatnonzero(np.diff(plant(200)[tag]))
    assert np.median(np.diff(changes)) == np.diff(changes).min() == rows


def test_the_controllers_absorb_a_step_in_the_cooling_water():
    tags = plant(400, Drift(100, fault="idv4"))
    assert tags["reactor_water_valve"][110:].mean() > 5
    assert abs(tags["reactor_t"][110:].mean()) < 0.3


def test_a_step_in_the_feed_ratio_upsets_the_pressure_until_the_a_feed_makes_up_for_it():
    tags = plant(900, Drift(100, fault="idv1"))
    assert tags["reactor_p"][100:160].max() > 8
    assert abs(tags["reactor_p"][600:].mean()) < 3
    assert tags["a_feed"][600:].mean() > 10


@pytest.mark.parametrize(
    ("fault", "tag"),
    [("idv10", "stripper_t"), ("idv11", "reactor_t"), ("idv13", "reactor_p"), ("idv14", "reactor_t")],
)
def test_random_drifting_and_sticking_disturbances_unsteady_their_tags(fault, tag):
    assert plant(1000, Drift(0, fault=fault))[tag].std() > 2


@pytest.mark.parametrize("fault", Tep.faults)
def test_valves_keep_to_their_travel_and_the_plant_recovers(fault):
    healthy, _ = rows_of(Tep("plant", length=2000))
    rows, _ = rows_of(Tep("plant", length=2000, drifts=(Drift(100, length=400, fault=fault, size=3),)))
    assert rows.min() >= 0
    assert rows[:, 41:].max() <= 100
    np.testing.assert_array_equal(rows[:100], healthy[:100])
    assert (rows[100:500] != healthy[100:500]).any()
    assert (np.abs(rows - healthy)[-100:] / SPREAD).max() < 1


def test_the_kernel_equals_a_plain_walk_through_the_nodes():
    machine = Tep("plant", length=20, drifts=(Drift(5, fault="idv11"), Drift(10, fault="idv14")))
    fast, _ = Process(np.random.default_rng(1)).advance(Stretch(spells(machine), 0, 20))
    rng, values, slow = np.random.default_rng(1), dict.fromkeys(NODES, 0.0) | {"step": 1.0}, []
    ((pushed, source, size),), ((stuck, band),) = DISTURBANCES["idv11"].pushes, DISTURBANCES["idv14"].sticks
    for minute in range(1, 3 * 420 + 1):
        row = (minute - 1) // 3 - 400
        push = size * values[source] * (row >= 5)
        for name, node in NODES.items():
            if minute % node.every == 0:
                value = node.keep * values[name] + push * (name == pushed)
                value += sum(gain * values[other] for other, gain in node.inputs.items())
                value += node.noise * rng.standard_normal() if node.noise else 0
                if not (name == stuck and row >= 10 and abs(value - values[name]) < band):
                    low = -TAGS[name].usual / TAGS[name].spread if name in TAGS else -node.limit
                    values[name] = min(max(value, low), node.limit)
        if minute % 3 == 0 and row >= 0:
            slow.append([values[name] for name in TAGS])
    np.testing.assert_allclose((fast - USUAL) / SPREAD, slow, atol=1e-3)


def test_it_resembles_a_public_run_that_it_was_not_fitted_to(data):
    public, (ours, _) = np.loadtxt(data / "tep" / "d00.dat").T, rows_of(Tep("plant", length=5000))
    assert (np.abs(ours.mean(axis=0) - public.mean(axis=0)) < 0.6 * SPREAD).all()
    assert np.abs(np.corrcoef(ours.T) - np.corrcoef(public.T)).mean() < 0.08

    def autocorrelation(rows):
        return np.array([np.corrcoef(tag[1:], tag[:-1])[0, 1] for tag in rows.T])

    assert np.abs(autocorrelation(ours) - autocorrelation(public)).mean() < 0.08
