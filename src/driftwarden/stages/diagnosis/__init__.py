"""The third stage: from rows and drift alerts to diagnoses, published alerts and status."""

from driftwarden.stages.diagnosis.stage import DiagnosisStage

__all__ = ["DiagnosisStage"]
