"""The command line, with a defect in the place that FAIL_IN names."""

import os

from driftwarden.agents.turns import Turn
from driftwarden.agents.worker import Worker
from driftwarden.cli import main

PLACES = {"an agent": (Turn, "forward_results"), "a service of Faust": (Worker, "flush")}


def fail(*_):
    raise RuntimeError(f"a defect in {os.environ['FAIL_IN']}")


if __name__ == "__main__":
    setattr(*PLACES[os.environ["FAIL_IN"]], fail)
    main()
