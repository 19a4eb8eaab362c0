from itertools import pairwise

import numpy as np
import pytest
from scipy.signal import lfilter

from driftwarden.models.cdmp import regions
from driftwarden.schemas.records import Rows
from driftwarden.schemas.state import pack, unpack
from driftwarden.schemas.times import SECOND, to_micros
from driftwarden.stages.drift.model_drift import ModelDrift, ModelDriftState, compile_forest


def as_rows(X, y, start=0, tags=None):
    tags = tags or tuple(f"x{column}" for column in range(X.shape[1]))
    return Rows("pump", tags, (start + np.arange(len(y))) * SECOND, X, labels=[str(label) for label in y])


def new_drift(state=None):
    return ModelDrift("pump", 400, state or ModelDriftState())


def alerts_of(X, y):
    return new_drift().learn(as_rows(X, y))


def row_of(time):
    return to_micros(time) // SECOND


def sloped(thresholds, noise=0.05, seed=0):
    """Rows whose class is the side of a line, which each row's threshold places."""
    rng = np.random.default_rng(seed)
    X = rng.random((len(thresholds), 4))
    return X, (X[:, 0] + X[:, 1] > thresholds) ^ (rng.random(len(X)) < noise)


def stretches(apart, faults, count, lag=0, phi=0.0, seed=0):
    """Normal and faulty spells in turn. The signals follow the label after `lag` rows."""
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(count) % 2 * rng.integers(1, faults + 1, count), rng.integers(100, 600, count))
    noise = lfilter([np.sqrt(1 - phi**2)], [1, -phi], rng.normal(size=(len(y), 8)), axis=0)
    return (apart * rng.normal(size=(faults + 1, 8)))[np.roll(y, lag)] + noise, y


@pytest.mark.parametrize("noise", [0, 0.1, 0.3])
def test_a_stationary_stream_raises_nothing(noise):
    assert alerts_of(*sloped(np.full(50_000, 0.9), noise)) == []


@pytest.mark.parametrize("apart", [0, 0.5, 3])
@pytest.mark.parametrize(("lag", "phi"), [(0, 0), (20, 0.9), (0, 0.99)])
def test_stretches_of_one_class_raise_nothing(apart, lag, phi):
    assert alerts_of(*stretches(apart, 3, 50, lag, phi)) == []


def test_a_new_class_is_not_a_drift():
    X, y = sloped(np.full(12_000, 0.9))
    new = (np.arange(len(y)) > 6000) & (X[:, 2] > 0.6)
    X[new, 3] += 2
    assert alerts_of(X, np.where(new, "new", y.astype(str))) == []


def test_an_abrupt_change_and_its_return():
    alerts = alerts_of(*sloped(np.repeat([0.7, 1.3, 0.7], 6000)))
    assert [(alert.state, alert.drift_type) for alert in alerts] == [
        ("raised", None),
        ("updated", "abrupt"),
        ("cleared", "abrupt"),
        ("raised", None),
        ("updated", "recurrent"),
        ("cleared", "recurrent"),
    ]
    assert {(alert.kind, alert.asset, alert.severity) for alert in alerts} == {("model_drift", "pump", 400)}
    assert len({alert.episode for alert in alerts}) == 2
    for raised, change in ((alerts[0], 6000), (alerts[3], 12_000)):
        assert abs(row_of(raised.onset) - change) < 150
        assert change < row_of(raised.time) < change + 200
    assert alerts[4].last_seen == alerts[0].onset
    assert {alerts[2].reason, alerts[5].reason} <= {"recovered", "settled"}


@pytest.mark.parametrize("ramp", [1500, 6000])
def test_a_slow_change_is_one_incremental_episode(ramp):
    alerts = alerts_of(*sloped(np.interp(np.arange(22_000), [8000, 8000 + ramp], [0.7, 1.2])))
    assert [alert.state for alert in alerts] == ["raised", "updated", "cleared"]
    assert alerts[-1].drift_type == "incremental"
    assert row_of(alerts[-1].time) > 8000 + ramp


def test_late_labels_whose_meaning_swaps_raise_one_episode_at_the_assets_clock():
    X, y = stretches(3, 1, 20)
    edges = [0, *np.flatnonzero(np.diff(y)) + 1, len(y)]
    y[edges[10] :] ^= 1
    drift, alerts = new_drift(), []
    for start, stop in pairwise(edges):
        found = drift.learn(as_rows(X[start:stop], y[start:stop], start), now=int(stop + 5000) * SECOND)
        assert all(row_of(alert.time) == stop + 5000 for alert in found)
        alerts += found
    assert [alert.state for alert in alerts] == ["raised", "updated", "cleared"]
    assert row_of(alerts[0].onset) == edges[10]


def test_output_does_not_depend_on_calls_restores_or_how_tags_are_listed():
    X, y = sloped(np.repeat([0.7, 1.3, 0.7], 5000))
    y = np.where(np.arange(len(y)) % 7 == 3, "", y.astype(str))
    X[:3, :], X[:1000, 1], X[::13, 0], X[:3300, 3] = np.nan, np.nan, np.nan, np.nan
    whole, drift, alerts = new_drift(), new_drift(), []
    expected = whole.learn(as_rows(X, y))
    cuts = sorted({0, 1, 2, 999, 1001, len(y), *np.random.default_rng(0).integers(len(y), size=60).tolist()})
    for start, stop in pairwise(cuts):
        columns = np.flatnonzero(np.isfinite(X[start:stop]).any(axis=0))[::-1].tolist() or [2]
        tags = tuple(f"x{column}" for column in columns)
        alerts += drift.learn(as_rows(X[start:stop, columns], y[start:stop], start, tags))
        drift = new_drift(unpack("test", pack("test", drift.state), ModelDriftState))
    assert len(expected) >= 6
    assert alerts == expected
    assert pack("test", drift.state) == pack("test", whole.state)


def test_accuracy_needs_labelled_rows():
    drift = new_drift()
    X, y = sloped(np.full(4000, 0.9), noise=0.1)
    assert drift.learn(as_rows(X[:10], [""] * 10)) == []
    assert drift.accuracy is None
    drift.learn(as_rows(X, y))
    assert drift.accuracy == pytest.approx(0.88, abs=0.03)


def test_classes_past_the_limit_are_skipped():
    drift = new_drift()
    assert drift.learn(as_rows(np.zeros((256, 1)), range(256))) == []
    full = pack("test", drift.state)
    assert drift.learn(as_rows(np.zeros((44, 1)), range(256, 300), start=256)) == []
    assert pack("test", drift.state) == full
    drift.learn(as_rows(np.zeros((1, 1)), [255], start=300))
    assert pack("test", drift.state) != full


def test_compile_forest_reaches_the_regions(monkeypatch):
    built, build = [], regions.build
    monkeypatch.setattr(regions, "build", lambda *args: built.append(1) or build(*args))
    compile_forest()
    assert built
