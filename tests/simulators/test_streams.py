import tracemalloc
from collections import deque
from itertools import groupby, islice

import numpy as np
import pytest

from driftwarden.errors import UserError
from driftwarden.pipeline.settings import convert
from driftwarden.schemas.records import Label
from driftwarden.schemas.times import HOUR, SECOND, Duration, to_micros
from driftwarden.simulators import stream, truth
from driftwarden.simulators.scenario import Bearing, Dirt, Drift, Mixture, Scenario, Tep
from driftwarden.simulators.timeline import spells
from tests.simulators.support import rows_of


def test_a_seed_and_a_name_decide_an_assets_values():
    def values(seed, *machines):
        return np.vstack([block.values for block in stream(Scenario(machines, seed)) if block.asset == "a-1"])

    alone = values(1, Tep("a-1", length=300))
    np.testing.assert_array_equal(alone, values(1, Mixture("other"), Tep("a", count=3, length=600))[:300])
    assert (alone != values(2, Tep("a-1", length=300))).mean() > 0.99


def test_single_rows_are_the_same_rows_in_time_order():
    scenario = Scenario((Tep("a", count=2, length=300),))
    rows = list(stream(scenario, single_rows=True))
    assert [(row.asset, len(row.times)) for row in rows] == [("a-1", 1), ("a-2", 1)] * 300
    blocks = [block.values for block in stream(scenario) if block.asset == "a-1"]
    np.testing.assert_array_equal(np.vstack([row.values for row in rows[::2]]), np.vstack(blocks))


def test_memory_does_not_grow_with_the_length():
    records = stream(
        Scenario((Tep("a", length=10**7), Bearing("b", length=10**7, rate=8000, period=Duration(HOUR))))
    )
    deque(islice(records, 20), 0)
    tracemalloc.start()
    deque(islice(records, 1000), 0)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2e6


def strength(drift):
    return sum(
        spell.strength(np.arange(1000)) for spell in spells(Mixture("a", length=1000, drifts=(drift,)))
    )


def test_each_type_of_drift_has_its_course():
    assert np.flatnonzero(strength(Drift(100, length=50, concept=1))).tolist() == list(range(100, 150))
    ramp = strength(Drift(100, "incremental", ramp=200, concept=1))
    assert ramp[[99, 199, 299, 999]].tolist() == [0, 0.5, 1, 1]
    gradual = strength(Drift(100, "gradual", ramp=800, concept=1))
    assert set(gradual) == {0, 1}
    assert (np.diff(gradual[100:900].reshape(4, -1).mean(axis=1)) > 0).all()
    recurrent = strength(Drift("100s", "recurrent", length="1min", every=400, times=5, concept=1))
    assert np.flatnonzero(np.diff(recurrent) > 0).tolist() == [99, 499, 899]


def test_the_truth_covers_the_rows_that_carry_its_label():
    drifts = Drift(10, "recurrent", length=5, fault="idv4"), Drift(40, "incremental", fault="idv2")
    scenario = Scenario((Tep("a", length=60, drifts=drifts),), labelled=True)
    events, (block,) = truth(scenario), stream(scenario)
    assert [event.drift_type for event in events] == ["abrupt", "recurrent", "incremental"]
    expected = np.full(60, "normal")
    for event in events:
        expected[(block.times >= to_micros(event.start)) & (block.times <= to_micros(event.end))] = (
            event.label
        )
    assert block.labels == expected.tolist()
    assert [len(list(run)) for _, run in groupby(block.labels)] == [10, 5, 5, 5, 15, 20]


def test_a_late_label_comes_when_it_is_reported():
    machine = Tep("a", length=600, drifts=(Drift(100, length=50, fault="idv1"),))
    before, label, after, *_ = stream(Scenario((machine,), label_delay=Duration(2 * HOUR)))
    assert isinstance(label, Label)
    assert (label.label, label.reported - label.end) == ("idv1", 2 * HOUR)
    assert before.times[-1] < label.reported <= after.times[0]


def dirty(**keys):
    rows = list(stream(Scenario((Mixture("a", length=20_000),), dirt=Dirt(**keys))))
    times = np.concatenate([row.times for row in rows])
    return (times - times.min()) // SECOND, np.concatenate([row.values[0] for row in rows])


def test_dirt_touches_its_share_of_the_rows():
    assert 1 - len(dirty(gaps=0.2, gap_rows=10)[0]) / 20_000 == pytest.approx(0.2, abs=0.03)
    assert np.mean(np.diff(dirty(frozen=0.2, frozen_rows=20)[1]) == 0) == pytest.approx(0.19, abs=0.04)
    times, _ = dirty(repeated=0.1)
    assert len(times) / len(set(times)) == pytest.approx(1.1, abs=0.01)


def test_late_rows_are_the_clean_rows_in_another_order():
    times, values = dirty(late=0.1, late_rows=5)
    behind = np.maximum.accumulate(times) - times
    assert (behind.max(), np.mean(behind > 0)) == (5, pytest.approx(0.1, abs=0.01))
    np.testing.assert_array_equal(values[times.argsort()], rows_of(Mixture("a", length=20_000))[0][:, 0])


@pytest.mark.parametrize(
    ("machine", "drift", "message"),
    [
        ({}, {"fault": "idv99"}, "no fault 'idv99'"),
        ({}, {"rpm": 100}, "changes fault, size"),
        ({}, {"fault": "idv1", "at": 5000}, "outside"),
        ({}, {"fault": "idv1", "at": "soon"}, "not a duration"),
        ({}, {"fault": "idv1", "length": "1s"}, "at least one row"),
        ({}, {"fault": "idv1", "ramp": 5}, "`ramp` needs"),
        ({}, {"fault": "idv1", "type": "recurrent"}, "needs a `length`"),
        ({}, {"fault": "idv1", "sise": 2}, "sise"),
        ({"kind": "bearing"}, {"rpm": 100, "size": 1}, "`size` needs a `fault`"),
        ({"kind": "bearing", "record": "1h"}, {"rpm": 100}, "`record`"),
        ({"kind": "pump"}, {}, "kind"),
        ({"length": 10**12}, {"fault": "idv1"}, "past the year"),
    ],
)
def test_a_wrong_scenario_is_refused_with_the_cause(machine, drift, message):
    with pytest.raises(UserError, match=message):
        convert(
            {"machines": [{"kind": "tep", "name": "a", "drifts": [{"at": 1} | drift]} | machine]}, Scenario
        )
