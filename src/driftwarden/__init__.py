"""Drift alerts and fault classes with calibrated confidence for industrial sensor streams."""

from importlib import import_module
from typing import Any

# The models are imported on first use, so that the command line starts without numba.
_HOMES = {
    "CDMPClassifier": "driftwarden.models.forest.classifier",
    "CDMPDetector": "driftwarden.models.cdmp.detector",
    "CPKerNN": "driftwarden.models.kernn.predictor",
    "TagControl": "driftwarden.models.cdmp.controls",
    "vibration_features": "driftwarden.models.vibration",
}
__all__ = ["CDMPClassifier", "CDMPDetector", "CPKerNN", "TagControl", "vibration_features"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'driftwarden' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
