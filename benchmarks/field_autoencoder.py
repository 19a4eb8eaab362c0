"""EnergyFaultDetector, for bench_field. It runs in an environment of its own.

Arguments: a CSV file of rows, an .npz file for the results, and as JSON the number of healthy rows, the
conditions and the angles.
"""

import json
import sys
from functools import partialmethod

import keras
import numpy as np
import pandas as pd
from energy_fault_detector import Config, FaultDetector
from energy_fault_detector.config import generate_quickstart_config

keras.Model.predict = partialmethod(keras.Model.predict, batch_size=8192)  # the same results, sooner
rows, (healthy, conditions, angles) = pd.read_csv(sys.argv[1]), json.loads(sys.argv[3])
rows.index = pd.date_range("2000", periods=len(rows), freq="min")  # the copies' times repeat
symptoms, results = rows.shape[1] - len(conditions), {}
models = {"plain": ("default", {"code_size": max(rows.shape[1] // 2, 2)})}
if conditions:
    given = [name for name in conditions if name not in angles]
    models["conditional"] = (
        "ConditionalAE",
        {"code_size": max(symptoms // 3, 1), "conditional_features": given},
    )
for name, (kind, parameters) in models.items():
    keras.utils.set_random_seed(0)
    config = generate_quickstart_config(angle_columns=angles, max_nan_frac=0.5, epochs=20, layers=[64, 32])
    train = config.config_dict["train"]
    train["autoencoder"] |= {"name": kind, "verbose": 0}
    train["autoencoder"]["params"] |= parameters
    detector = FaultDetector(Config(config_dict={"train": train}))
    detector.fit(rows[:healthy], save_models=False)
    result = detector.predict(rows)
    results[f"{name}, its score"] = result.anomaly_score.to_numpy().reshape(-1, 1)
    results[f"{name}, each tag's error"] = result.recon_error.to_numpy()
np.savez(sys.argv[2], **results)
