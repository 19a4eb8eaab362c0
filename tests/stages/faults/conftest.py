import pytest

from driftwarden.stages.faults.model import FaultModel
from driftwarden.stages.faults.settings import DiagnosisSettings
from tests.stages.faults.streams import story


@pytest.fixture(scope="session")
def model():
    runs = [story((label, 300), seed=100, labelled=True) for label in ("normal", "leak", "wear", "chatter")]
    return FaultModel.fit(runs, DiagnosisSettings())
