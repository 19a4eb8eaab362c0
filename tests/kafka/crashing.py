"""The command line, in a process that sends itself a signal at one step of a checkpoint of the drift stage.

CRASH_AT names the step and CRASH_SIGNAL the signal. Only a checkpoint that holds new rows counts.
"""

import asyncio
import os
import signal

from driftwarden.agents.checkpoints import StagePartition
from driftwarden.agents.live_cluster import LiveCluster
from driftwarden.agents.snapshots import Snapshots
from driftwarden.cli import main

STEPS = {
    "before the results are safe": (StagePartition, "flush"),
    "between two states": (Snapshots, "write_state"),
    "before the manifest": (Snapshots, "write_manifest"),
    "before the commit": (LiveCluster, "commit"),
    "before the bookmark is copied": (StagePartition, "copy_bookmark"),
    "before old entries are deleted": (Snapshots, "take_obsolete"),
    "before the log is purged": (LiveCluster, "purge"),
}


def rows(partition):
    return partition.site.metrics.registry.get_sample_value("driftwarden_rows_total")


def arm(step, number):
    owner, name = STEPS[step]
    original, checkpoint = getattr(owner, name), StagePartition.checkpoint
    target = {"task": None, "calls": 2 if name == "write_state" else 0}

    async def watched(partition):
        if "drift" in partition.address.topic and rows(partition):
            target["task"] = asyncio.current_task()
        try:
            await checkpoint(partition)
        finally:
            target["task"] = None

    def fatal(*arguments):
        if target["task"] is asyncio.current_task():
            target["calls"] -= 1
            if target["calls"] == -1:
                os.kill(os.getpid(), number)
        return original(*arguments)

    StagePartition.checkpoint = watched
    setattr(owner, name, fatal)


if __name__ == "__main__":
    arm(os.environ["CRASH_AT"], getattr(signal, os.environ["CRASH_SIGNAL"]))
    main()
