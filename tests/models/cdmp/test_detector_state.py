"""Accepting a drift, and results that depend on neither batches nor a save and restore."""

from itertools import pairwise

import numpy as np
import pytest

from driftwarden.errors import StateError, UserError
from driftwarden.models.cdmp import episode, history
from driftwarden.models.cdmp.detector import CDMPDetector
from driftwarden.models.cdmp.stream import DetectorState
from driftwarden.schemas.state import pack, unpack
from driftwarden.schemas.times import SECOND
from tests.models.signals import correlated, held


def restored(detector):
    return CDMPDetector.resume(unpack("detector", pack("detector", detector.stored), DetectorState))


def drifted(seed=0):
    """A detector, and endless healthy rows and rows of a drift."""
    healthy = correlated(seed, 9000, 6)
    return CDMPDetector().fit(healthy[:500]), healthy[500:], healthy[500:] + np.array([8, 0, 0, 0, 0, 0])


@pytest.mark.parametrize("seen", [10, 100, 600])
def test_an_accepted_drift_is_healthy_too_and_a_further_one_is_seen(seen):
    detector, healthy, new = drifted()
    detector.process(np.vstack([healthy[:200], new[200 : 200 + seen]]))
    events = detector.accept()
    assert bool(events) == (seen > 50) == ("is accepted once" not in detector.notes()[-1])
    after = detector.process(np.vstack([new[1000:3000], healthy[3000:4000], new[4000:5000]]))
    assert [(event.state, event.reason) for event in events + after.events] == [("cleared", "accepted")]
    assert not after.active[50:].any()
    further = detector.process(new[5000:5200] + np.array([0, 0, 5, 0, 0, 0]))
    assert further.active[40:].all() and further.events[-1].tags[0].name == 2


def test_accepting_more_noise():
    detector, healthy, _ = drifted(1)
    detector.process(4 * healthy[:500])
    assert detector.accept()[0].reason == "accepted"
    assert detector.process(np.vstack([4 * healthy[500:3000], healthy[3000:4000]])).events == []


def test_a_ramp_is_accepted_where_it_is_and_raises_again_if_it_goes_on():
    detector, healthy, _ = drifted(2)
    healthy[:, 0] += np.minimum(np.arange(8500) / 100, 10) + (np.arange(8500) - 4000).clip(0) / 100
    detector.process(healthy[:1500])
    detector.accept()
    active = detector.process(healthy[1500:]).active
    assert not active[:2500].any() and active[3300:].all()


def test_undo_raises_the_episode_again():
    detector, healthy, new = drifted()
    detector.process(new[:500])
    (cleared,) = detector.accept()
    detector.process(new[500:600])
    (raised,) = restored(detector).undo_accept()
    assert [raised] == detector.undo_accept()
    assert (raised.state, raised.reason, raised.concept) == ("raised", "accept undone", cleared.concept)
    assert detector.process(new[600:1200]).active.all()
    assert [event.reason for event in detector.process(healthy[1200:1500]).events] == ["returned"]


def test_undo_is_silent_while_healthy_and_cancels_a_waiting_accept():
    detector, healthy, new = drifted()
    detector.process(new[:500])
    detector.accept()
    detector.process(healthy[500:700])
    assert detector.undo_accept() == []
    assert detector.process(new[700:720]).active[-1]
    assert detector.accept() == [] and detector.undo_accept() == []
    result = detector.process(new[720:1200])
    assert result.active.all() and result.events[-1].drift_type == "recurrent"


def test_a_waiting_accept_lapses_with_its_episode():
    detector, healthy, new = drifted()
    detector.process(new[:12])
    assert detector.accept() == []
    assert [event.reason for event in detector.process(healthy[12:500]).events] == ["returned"]
    assert detector.process(new[500:900]).active[20:].all()


def test_nothing_to_accept_or_undo():
    detector, *_ = drifted()
    with pytest.raises(UserError, match="no open drift"):
        detector.accept()
    with pytest.raises(UserError, match="no accepted drift"):
        detector.undo_accept()


def test_a_tag_masked_while_accepting_is_still_watched():
    detector, _, new = drifted()
    detector.process(np.where(np.arange(6) == 3, np.nan, new[:500]))
    detector.accept()
    assert detector.process(new[500:1500]).events == []
    assert detector.process(new[1500:1600] + np.array([0, 0, 0, 9, 0, 0])).active[30:].all()


def test_memory_is_bounded_and_the_baseline_outlives_many_accepts():
    detector, healthy, _ = drifted()
    sizes = []
    for step in range(1, 13):
        detector.process(healthy[step * 400 : step * 400 + 400] + 10 * step)
        assert detector.accept()
        sizes.append(len(pack("detector", detector.state())))
    assert max(sizes) < 1.02 * sizes[7]
    assert detector.process(healthy[6000:7000]).events == []


def test_two_streams_share_one_baseline():
    first, healthy, new = drifted()
    baseline, fitted = first.baseline, pack("baseline", first.baseline)
    second, alone = CDMPDetector.from_baseline(baseline), drifted()[0]
    rows = np.vstack([healthy[:300], new[300:700], healthy[700:1000]])
    events = []
    for start in range(0, 1000, 50):
        first.process(new[start : start + 50])
        events += second.process(rows[start : start + 50]).events
    assert first.baseline is second.baseline is baseline
    assert events and events == alone.process(rows).events

    first.accept()
    assert first.baseline is second.baseline is baseline
    assert pack("baseline", baseline) == fitted
    assert second.process(new[1000:1200]).active[30:].all()
    assert first.process(new[1000:1200]).events == []


def test_the_open_episode_is_its_latest_event():
    detector, healthy, new = drifted()
    assert detector.episode is None
    assert detector.process(new[:20]).events[-1] == detector.episode
    assert detector.process(new[20:500]).events[-1] == detector.episode == restored(detector).episode
    detector.accept()
    assert detector.episode is None
    assert detector.undo_accept() == [detector.episode]
    detector.process(healthy[500:900])
    assert detector.episode is None


def test_a_detector_from_a_state_goes_its_own_way():
    detector, _, new = drifted()
    before = pack("detector", detector.stored)
    assert CDMPDetector.from_state(detector.state()).process(new[:200]).events
    assert pack("detector", detector.stored) == before


def test_a_state_carries_on_when_the_sizes_of_new_arrays_have_changed(monkeypatch):
    def rest(detector):
        events = detector.process(new[100:900]).events + detector.accept()
        return events + detector.process(np.vstack([healthy[900:1500], -new[1500:1800]])).events

    detector, healthy, new = drifted()
    detector.process(new[:100])
    expected = rest(restored(detector))
    for name, size in {"RECENT": 500, "CELL": 20, "CELLS": 30}.items():
        monkeypatch.setattr(history, name, size)
    monkeypatch.setattr(episode, "POOL", 5)
    assert len(expected) > 2 and rest(restored(detector)) == expected


def test_the_state_at_52_tags_is_small():
    assert len(pack("detector", CDMPDetector().fit(correlated(0, 5000, 52)).state())) < 250_000


@pytest.mark.parametrize(
    "cuts", [range(0, 3000), range(0, 3000, 37), [1, 2, 1777]], ids=["rows", "37", "few"]
)
def test_batches_and_restores_change_nothing(cuts):
    rows, times = held(3, 3500, 70), np.arange(3500) * SECOND
    rows[800:1200, 1] += 7
    rows[1500:2200, 3] += np.linspace(0, 12, 700)
    rows[2500:, 1] += 7
    rows[900:1000, 7] = np.nan

    def run(cuts, pause):
        detector, active, events = CDMPDetector().fit(rows[:500], times[:500]), [], []
        for start, end in pairwise(sorted({0, *cuts, 2020, 3000})):
            result = detector.process(rows[500 + start : 500 + end], times[500 + start : 500 + end])
            active += list(result.active)
            events += result.events + (detector.accept() if end == 2020 else [])
            detector = pause(detector) if end % 37 < 3 else detector
        return active, events, pack("detector", detector.state())

    whole = run([], lambda detector: detector)
    assert [event.reason for event in whole[1] if event.reason] == ["returned", "returned", "accepted"]
    assert run(cuts, restored) == whole


@pytest.mark.parametrize(
    "damage",
    [
        lambda baseline, stream: stream.pop("history"),
        lambda baseline, stream: baseline["tags"].pop(),
        lambda baseline, stream: baseline["layout"]["sources"]["column"].fill(6),
        lambda baseline, stream: baseline["layout"].update(conditions=1),
        lambda baseline, stream: baseline["limits"]["views"]["signal"].fill(9),
        lambda baseline, stream: baseline["regions"].update(precisions=np.ones((1, 1, 2, 2), np.float32)),
        lambda baseline, stream: baseline["chart"].update(axes=np.zeros(3)),
        lambda baseline, stream: stream["history"]["course"]["cell"].fill(0),
        lambda baseline, stream: stream["history"].update(inputs=np.zeros((256, 2), np.float32)),
        lambda baseline, stream: stream.update(present=0),
        lambda baseline, stream: stream["episode"].update(latest={"state": "lost"}),
    ],
)
def test_a_damaged_state_is_refused(damage):
    state = drifted()[0].state()
    damage(state["baseline"], state["stream"])
    with pytest.raises(StateError, match="damaged"):
        CDMPDetector.from_state(state)
