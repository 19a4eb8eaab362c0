import numpy as np
import pytest
from scipy.signal import butter, hilbert, sosfilt

from driftwarden.schemas.times import SECOND, Duration
from driftwarden.simulators import stream
from driftwarden.simulators.scenario import Bearing, Drift, Scenario

RATE = 25_600
ORDERS = {"outer_race": 3.5848, "inner_race": 5.4152, "ball": 4.7135}  # as published for the SKF 6205


def messages(**keys):
    return list(stream(Scenario((Bearing("rig", **{"length": 8, "rate": RATE, **keys}),))))


def signal(**keys):
    return np.concatenate([message.samples for message in messages(**keys)])


def envelope_spectrum(samples, rpm):
    """Orders, and the size of each."""
    envelope = np.abs(hilbert(sosfilt(butter(4, (2000, 4000), "bandpass", fs=RATE, output="sos"), samples)))
    spectrum = np.abs(np.fft.rfft((envelope - envelope.mean()) * np.hanning(len(envelope))))
    return np.fft.rfftfreq(len(envelope), 1 / RATE) / (rpm / 60), spectrum


@pytest.mark.parametrize("rpm", [100, 350])
@pytest.mark.parametrize("fault", ORDERS)
def test_each_defect_frequency_is_in_the_envelope_spectrum(fault, rpm):
    orders, spectrum = envelope_spectrum(signal(fault=fault, size=0.2, rpm=rpm), rpm)
    near = (orders > 3) & (orders < 6.9)
    assert orders[near][spectrum[near].argmax()] == pytest.approx(ORDERS[fault], rel=0.015)


@pytest.mark.parametrize(("fault", "has_sidebands"), [("inner_race", True), ("outer_race", False)])
def test_only_a_defect_that_passes_through_the_load_zone_has_sidebands(fault, has_sidebands):
    orders, spectrum = envelope_spectrum(signal(fault=fault), 300)
    line, side = (spectrum[np.abs(orders - ORDERS[fault] - offset) < 0.1].max() for offset in (0, 1))
    assert (side > 0.25 * line) == has_sidebands


@pytest.mark.parametrize(
    ("key", "values"), [("size", (0.2, 0.4, 0.6)), ("load", (0, 2, 4)), ("rpm", (100, 200, 350))]
)
def test_vibration_grows_with_severity_load_and_speed(key, values):
    low, middle, high = (signal(fault="outer_race", length=2, **{key: value}).std() for value in values)
    assert low * 1.1 < middle < high / 1.1


@pytest.mark.parametrize("snr", [-5, 0, 10])
def test_the_noise_has_the_set_ratio_to_the_healthy_signal(snr):
    clean = signal(snr=80).var()
    assert 10 * np.log10(clean / (signal(snr=snr).var() - clean)) == pytest.approx(snr, abs=0.3)


def test_a_default_message_is_a_sample_of_the_paper():
    (message,) = stream(Scenario((Bearing("rig", length=1),)))
    assert (message.rate, len(message.samples), message.samples.dtype) == (102_400, 204_800, np.float32)


def test_messages_give_the_speed_as_it_changes():
    speeds = [message.rpm for message in messages(rpm=100, drifts=(Drift(4, rpm=150),))]
    assert speeds == pytest.approx([100] * 4 + [150] * 4, rel=0.01)


def test_channels_share_their_impacts_but_not_their_noise():
    def correlation(**keys):
        near, far = messages(channels=("near", "far"), length=1, **keys)
        assert (near.channel, far.channel, near.start, near.rpm) == ("near", "far", far.start, far.rpm)
        return np.corrcoef(*((m.samples**2).reshape(-1, 64).mean(axis=1) for m in (near, far)))[0, 1]

    assert correlation(fault="outer_race") > 0.9
    assert correlation(snr=-20) < 0.2


def test_snapshots_are_a_period_apart():
    starts = [message.start for message in messages(length=3, period=Duration(600 * SECOND), fault="ball")]
    assert np.diff(starts).tolist() == [600 * SECOND] * 2
