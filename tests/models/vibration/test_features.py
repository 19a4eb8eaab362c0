import doctest

import numpy as np
import pytest
from scipy.signal import resample_poly
from scipy.stats import kurtosis, skew

from driftwarden import vibration_features
from driftwarden.errors import UserError
from driftwarden.models.vibration import feature_names, windows
from driftwarden.simulators import stream
from driftwarden.simulators.scenario import RIG_BEARING, Bearing, Scenario


def named(samples, rate, **keys):
    features = vibration_features(samples, rate, **keys)
    return dict(zip(feature_names(keys.get("geometry")), features.mean(axis=0), strict=True))


def rig(**keys):
    return np.concatenate([message.samples for message in stream(Scenario((Bearing("rig", **keys),)))])


def tone(frequency, rate, seconds=2):
    return np.sin(2 * np.pi * frequency * np.arange(round(seconds * rate)) / rate)


def test_the_example_in_the_docstring():
    assert doctest.testmod(windows) == (0, 2)


@pytest.mark.parametrize("rate", [11_025, 12_000, 25_600, 102_400])
def test_a_tone_has_its_textbook_figures(rate):
    features = named(5 + 2 * tone(111.3, rate), rate)
    powers = {"rms": 2, "peak": 4, "crest": 2, "kurtosis": 1.5, "shape": np.pi**2 / 8, "band_80_160": 2}
    for name, power in (powers | {"velocity": 2 / (2 * np.pi * 111.3) ** 2}).items():
        assert features[f"{name}_db"] == pytest.approx(10 * np.log10(power), abs=0.05), name
    assert features["centroid_hz"] == pytest.approx(111.3, abs=0.5)
    assert features["band_1280_1437_db"] < -90


def test_the_time_features_equal_those_of_the_plain_samples():
    samples = resample_poly(np.random.default_rng(0).exponential(size=160_000) - 1, 4, 1)
    features = named(samples, 32_000, window=20)
    assert features["rms_db"] == pytest.approx(10 * np.log10(samples.var()), abs=0.05)
    assert features["kurtosis_db"] == pytest.approx(10 * np.log10(kurtosis(samples, fisher=False)), abs=0.1)
    assert features["skewness"] == pytest.approx(skew(samples), abs=0.05)


def test_modulation_shows_in_its_band_with_its_depth():
    features = named((1 + 0.2 * tone(90, 12_000)) * tone(3000, 12_000), 12_000)
    assert features["modulation_64_128_db"] == pytest.approx(10 * np.log10(0.4**2 / 2 / 1.02**2), abs=0.5)
    assert features["modulation_16_32_db"] < -40


def test_a_strong_slow_tone_does_not_pass_for_impacts():
    noise = np.random.default_rng(0).normal(size=48_000) * 1e-3
    plain, shaken = named(noise, 12_000), named(noise + tone(24.7, 12_000, 4), 12_000)
    assert shaken["envelope_kurtosis_db"] == pytest.approx(plain["envelope_kurtosis_db"], abs=0.05)


@pytest.mark.parametrize("fault", [None, "inner_race"])
def test_features_mean_the_same_at_any_rate(fault):
    samples = rig(length=2, rate=96_000, rpm=1500, fault=fault)
    fast = vibration_features(samples, 96_000)
    slow = vibration_features(resample_poly(samples, 1, 8, window=("kaiser", 2)), 12_000)
    missing = [name for name, value in zip(feature_names(), slow[0], strict=True) if np.isnan(value)]
    assert missing == [
        "band_5120_10240_db",
        "band_10240_20480_db",
        "band_20480_40960_db",
        "high_envelope_kurtosis_db",
    ]
    held = ~np.isnan(slow)
    np.testing.assert_allclose(slow[held], fast[held], atol=0.6, rtol=0.03)


@pytest.mark.parametrize("rpm", [100, 1500])
@pytest.mark.parametrize("fault", Bearing.faults)
def test_a_defects_own_feature_stands_out_most(fault, rpm):
    features = named(
        rig(length=4, rate=51_200, rpm=rpm, fault=fault, size=0.2), 51_200, rpm=rpm, geometry=RIG_BEARING
    )
    for envelope in ("envelope", "high_envelope"):
        assert max(Bearing.faults, key=lambda name: features[f"{envelope}_{name}_db"]) == fault
        assert features[f"{envelope}_{fault}_db"] > 10


@pytest.mark.parametrize(("name", "rpm", "fault"), [("105", 1797, "inner_race"), ("131", 1772, "outer_race")])
def test_real_defects_stand_out_too(data, name, rpm, fault):
    from scipy.io import wavfile

    rate, samples = wavfile.read(data / "cwru" / f"{name}.wav")
    features = named(samples, rate, rpm=rpm, geometry=RIG_BEARING)
    assert max(Bearing.faults, key=lambda name: features[f"envelope_{name}_db"]) == fault


@pytest.mark.parametrize(
    ("rpm", "count"), [(None, 64), (0, 64), (1800, 64), (350, 16), (200, 8), (100, 4), (1, 1)]
)
def test_a_window_holds_eight_revolutions(rpm, count):
    assert len(vibration_features(tone(50, 1000, 32), 1000, rpm=rpm)) == count


def test_a_short_signal_gives_one_window_or_none():
    assert named(tone(1000, 25_600, 0.1), 25_600)["rms_db"] == pytest.approx(-3, abs=0.1)
    assert vibration_features([], 25_600).shape == (0, len(feature_names()))


def test_silence_is_finite_and_a_missing_sample_spoils_only_its_window():
    assert np.isfinite(vibration_features(np.zeros(51_200, np.int16), 102_400)).all()
    samples = tone(100, 102_400)
    samples[[60_000, 160_000]] = np.nan, np.inf
    assert np.isnan(vibration_features(samples, 102_400)).mean(axis=1).tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("samples", "rate", "keys", "message"),
    [
        (np.zeros((100, 2)), 12_000, {}, "one channel"),
        (["a"], 12_000, {}, "real numbers"),
        ([0.0], 12, {}, "sample rate"),
        ([0.0], np.nan, {}, "sample rate"),
        ([0.0], 12_000, {"window": 0}, "window"),
        ([0.0], 12_000, {"geometry": RIG_BEARING}, "rpm"),
    ],
)
def test_unusable_input_is_refused_with_the_cause(samples, rate, keys, message):
    with pytest.raises(UserError, match=message):
        vibration_features(samples, rate, **keys)
