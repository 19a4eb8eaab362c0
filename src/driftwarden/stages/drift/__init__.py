"""The second stage: from an asset's updates to rows and drift alerts."""

from driftwarden.stages.drift.stage import DriftStage

__all__ = ["DriftStage"]
