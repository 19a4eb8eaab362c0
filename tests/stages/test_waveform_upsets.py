"""Resends, backlogs and wrong clocks of a vibration asset, through both stages with default settings."""

import numpy as np
import pytest

from driftwarden.schemas.outputs import Alert, Reject
from driftwarden.schemas.records import Rows, Waveform
from driftwarden.schemas.times import SECOND
from tests.stages.drive import SENSORS, Plant
from tests.stages.streams import at
from tests.stages.upsets import YEAR, backlog

RATE, MESSAGES = 2000, 1500
# Snapshots of one window, snapshots shorter than a window, and an unbroken signal in 1.5 windows a message.
SHAPES = pytest.mark.parametrize(("length", "period"), [(0.5, 60), (0.3, 60), (0.75, 0.75)])


def play(length, period, order, errors=0, faults=((1400, MESSAGES),)):
    plant = Plant()
    for count, (number, error) in enumerate(np.c_[order, np.zeros_like(order) + errors].tolist()):
        samples = np.random.default_rng(number).normal(size=(2, round(length * RATE))).astype(np.float32)
        samples *= 4 if any(start <= number < end for start, end in faults) else 1
        start = at(error) + round(number * period * SECOND)
        plant.restart = count % 97 == 0
        plant.send(
            *(Waveform("fan", start, RATE, own, name) for name, own in zip("xy", samples, strict=True))
        )
    assert not plant.finish().of(Reject)
    return plant


def live_rows(plant):
    return np.vstack([part.values for part in plant.between if isinstance(part, Rows)])


def raises(plant):
    return [alert.late for alert in plant.of(Alert) if (alert.kind, alert.state) == ("drift", "raised")]


@SHAPES
def test_a_resend_beside_live_waveforms_changes_no_live_row(length, period):
    order = np.r_[:1200, np.c_[100:400, 1200:MESSAGES].ravel()]
    plant = play(length, period, order)
    np.testing.assert_array_equal(live_rows(plant), live_rows(play(length, period, np.r_[:MESSAGES])))
    assert (raises(plant), plant.status.state, list(plant.status.dropped)) == ([False], "drift", ["repeated"])


@SHAPES
def test_a_backlog_of_waveforms_is_judged_and_changes_no_live_row(length, period):
    order, _ = backlog(MESSAGES, 800, 1100, 3)
    plant = play(length, period, order, faults=((900, 950), (1400, MESSAGES)))
    without = play(length, period, np.r_[:800, 1100:MESSAGES])
    np.testing.assert_array_equal(live_rows(plant), live_rows(without))
    assert (sorted(raises(plant)), plant.status.state, plant.status.dropped) == ([False, True], "drift", {})
    assert plant.stages[0].state_of("fan").backlog.rows == (450 if length == period else 300)


@SHAPES
@pytest.mark.parametrize(("start", "end"), [(0, 30), (800, 802), (800, 900)])
def test_waveforms_are_watched_after_a_clock_a_year_ahead(length, period, start, end):
    order, _ = backlog(MESSAGES, 1000, 1100, 1)
    plant = play(length, period, order, YEAR * ((start <= order) & (order < end)))
    assert (raises(plant), plant.status.state) == ([False], "drift")
    rows = plant.status.rows + plant.stages[0].state_of("fan").backlog.rows
    assert 0 <= MESSAGES * (1.5 if length == period else 1) - rows <= 3


@pytest.mark.parametrize("stuck_at", [699, 50])
def test_an_asset_whose_waveforms_keep_one_time_is_silent_until_they_go_on(stuck_at):
    plant, random = Plant(live=True), np.random.default_rng(0)

    def send(seconds, wait=0):
        for second in seconds:
            samples = random.normal(size=RATE).astype(np.float32)
            plant.send(Waveform("fan", at(second), RATE, samples, origin=SENSORS)).wait(wait)
        return plant.status.state

    assert send(range(700)) == "healthy"
    assert send([stuck_at] * 25, wait=5) == "silent"
    assert send(range(700, 710), wait=5) == "healthy"
