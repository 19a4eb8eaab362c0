"""Vibration features: speed, diagnosis of real bearings, and the CDMP paper's bearing scenarios."""

import csv

import numpy as np
from msgspec.structs import replace
from scipy import signal, stats
from scipy.io import wavfile

from benchmarks.harness import cpu_seconds, data_folder, table
from driftwarden import CDMPClassifier, CPKerNN, vibration_features
from driftwarden.schemas.records import Waveform
from driftwarden.schemas.times import SECOND
from driftwarden.simulators import stream
from driftwarden.simulators.presets import preset
from driftwarden.simulators.scenario import RIG_BEARING, Bearing, Scenario
from driftwarden.stages.assembly.settings import VibrationSettings
from driftwarden.stages.assembly.waveforms import WaveformsState, WaveformWindows

PUBLISHED = (93.84, 92.49, 89.64, 90.26, 89.39, 92.35, 89.58)
SAMPLES = 200  # of each class in one of the paper's scenarios


def scipy_recipe(samples, rate):
    """The usual script: moments, a spectrum, and the spectrum of one band's envelope."""
    windows = samples.reshape(-1, rate // 2)
    band = signal.butter(4, (1280, 5120), "bandpass", fs=rate, output="sos").astype(np.float32)
    envelope = np.abs(signal.hilbert(signal.sosfilt(band, windows)))
    moments = windows.std(1), np.abs(windows).max(1), stats.skew(windows, 1), stats.kurtosis(windows, 1)
    return moments, np.abs(np.fft.rfft(windows)), np.abs(np.fft.rfft(envelope))


def in_messages(samples, rate, length):
    windows = WaveformWindows("fan", VibrationSettings(geometry=RIG_BEARING), WaveformsState())
    for first in range(0, len(samples), length):
        windows.push(Waveform("fan", first * SECOND // rate, rate, samples[first : first + length], rpm=1500))


def speed():
    rows = []
    for rate in (12_000, 25_600, 44_100, 102_400):
        samples = np.random.default_rng(0).normal(size=60 * rate).astype(np.float32)
        ways = (
            (vibration_features, samples, rate),
            (in_messages, samples, rate, rate),
            (in_messages, samples, rate, 1024),
            (scipy_recipe, samples, rate),
        )
        seconds = [min(cpu_seconds(lambda way=way: way[0](*way[1:])) for _ in range(3)) for way in ways]
        rows.append([rate, *(round(60 / one) for one in seconds), round(seconds[-1] / seconds[0], 1)])
    table(
        "Sensors that one core keeps up with",
        "A minute of noise. The messages go through the pipeline's windows, with defect frequencies. The "
        "SciPy recipe takes the same windows, and stops at their moments and two spectra.",
        [
            "Rate, Hz",
            "`vibration_features`",
            "1 s messages",
            "1,024-sample messages",
            "SciPy recipe",
            "Ratio",
        ],
        rows,
    )


def case_western(loads, rate=None):
    folder, features, labels, runs = data_folder() / "cwru", [], [], []
    for run, entry in enumerate(csv.DictReader((folder / "manifest.csv").read_text().splitlines())):
        if int(entry["load_hp"]) in loads:
            own_rate, samples = wavfile.read(folder / entry["file"])
            samples = signal.resample_poly(samples, rate or own_rate, own_rate)
            features.append(vibration_features(samples, rate or own_rate))
            labels += [entry["label"]] * len(features[-1])
            runs += [run] * len(features[-1])
    return np.vstack(features), np.array(labels), np.array(runs)


def real_bearings():
    rows = []
    for load, rate in ((1, None), (0, None), (2, None), (2, 12_000), (2, 48_000)):
        X, y, runs = case_western({0, 1, 2} - {load})
        model = CPKerNN(seed=0).fit(X, y, runs=runs)
        X, y, runs = case_western({load}, rate)
        p_values = model.p_values(X, runs=runs)
        sets, true = p_values > 0.05, np.asarray(model.classes_) == y[:, None]
        covered = (sets & true).any(axis=1)
        shares = covered, covered & (sets.sum(axis=1) == 1), true[np.arange(len(y)), p_values.argmax(axis=1)]
        rows.append([load, rate or "as recorded", len(y), *(round(100 * one.mean(), 1) for one in shares)])
    table(
        "Real bearings at a load unseen in training",
        "Recordings of the Case Western Reserve University Bearing Data Center: healthy, and three defects "
        "in three sizes. CP-KerNN at 95% confidence is trained at the two other loads. The healthy bearing "
        "was recorded at 48 kHz (not at 1 hp) and the others at 12 kHz, so the last two lines resample all "
        "test recordings to one rate. Only the first line's load lies between those trained on. "
        "The width of the features' bands was chosen with these recordings in view.",
        ["Load, hp", "Rate, Hz", "Windows", "Coverage, %", "Right class alone, %", "Best class right, %"],
        rows,
    )


def paper_scenarios():
    rows = []
    for machine, published in zip((*preset("table4"), *preset("table5")), PUBLISHED, strict=True):
        (drift,) = machine.drifts
        rigs = []
        for fault in (None, *Bearing.faults):
            own = replace(drift, at=SAMPLES // 2, fault=drift.fault and fault)
            drifts = (own,) if fault or drift.rpm else ()
            rigs.append(replace(machine, name=str(fault), length=SAMPLES, fault=fault, drifts=drifts))
        X, y = [], []
        for message in stream(Scenario(tuple(rigs), labelled=True)):
            keys = {"rpm": message.rpm, "geometry": RIG_BEARING, "window": 2}
            X.append(vibration_features(message.samples, message.rate, **keys)[0])
            y.append(message.label)
        order = np.random.default_rng(0).permuted(np.arange(len(y)).reshape(2, -1), axis=1).ravel()
        X, y = np.array(X)[order], np.array(y)[order]
        right = CDMPClassifier(seed=0).predict_learn(X, y) == y
        change = (
            f"{machine.rpm:g} to {drift.rpm:g} rpm" if drift.rpm else f"{machine.size} to {drift.size} mm"
        )
        accuracies = right.mean(), right[len(y) // 2 :].mean()
        rows.append(
            [4 if drift.rpm else 5, machine.load, change, *(100 * one for one in accuracies), published]
        )
    table(
        "The CDMP paper's tables 4 and 5, simulated",
        "The paper's recordings are not public and it does not name its classes, so its figures come from "
        "other data and are only a guide. Here the forest tells a healthy bearing from inner race, outer "
        f"race and ball defects, predicting and then learning {4 * SAMPLES} simulated samples of 204,800 "
        "points in random order, from no training. The change comes halfway.",
        ["Table", "Load", "Change", "Simulated accuracy, %", "After the change, %", "Paper, real rig, %"],
        rows,
    )


if __name__ == "__main__":
    speed()
    real_bearings()
    paper_scenarios()
