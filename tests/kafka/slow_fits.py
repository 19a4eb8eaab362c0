"""The command line, where fitting pump-0's baseline keeps a core busy until the file FIT_GATE exists."""

import os
from pathlib import Path

from driftwarden.cli import main
from driftwarden.stages.drift.healthy_rows import HealthyRows

healthy = HealthyRows.healthy


def slowly(collector, faults):
    rows, is_clean = healthy(collector, faults)
    gate = Path(os.environ["FIT_GATE"])
    if rows.asset == "pump-0":
        gate.with_suffix(".reached").touch()
        while not gate.exists():
            sum(range(100_000))
    return rows, is_clean


if __name__ == "__main__":
    HealthyRows.healthy = slowly
    main()
