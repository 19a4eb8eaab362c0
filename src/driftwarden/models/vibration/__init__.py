"""Features of a vibration signal, window by window."""

from driftwarden.models.vibration.features import feature_names
from driftwarden.models.vibration.windows import vibration_features
from driftwarden.schemas.geometry import Geometry

__all__ = ["Geometry", "feature_names", "vibration_features"]
