import pytest

from driftwarden.stages.diagnosis.model import FaultModel
from driftwarden.stages.diagnosis.settings import DiagnosisSettings
from tests.stages.diagnosis.streams import story


@pytest.fixture(scope="session")
def model():
    runs = [story((label, 300), seed=100, labelled=True) for label in ("normal", "leak", "wear", "chatter")]
    return FaultModel.fit(runs, DiagnosisSettings())
