"""Seeded streams with ground truth."""

from driftwarden.simulators.streams import stream
from driftwarden.simulators.timeline import late_labels, truth

__all__ = ["late_labels", "stream", "truth"]
