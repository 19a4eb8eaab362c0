import os
from pathlib import Path

import pytest
from hypothesis import settings

from driftwarden.cli import ONE_THREAD

# As the command line sets it before numpy loads, so that a run in this process equals a worker's.
os.environ.update(ONE_THREAD)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    folder = os.environ.get("DRIFTWARDEN_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set DRIFTWARDEN_DATA to the folder of public data sets (see docs/benchmarks.md)")
    return Path(folder)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report
