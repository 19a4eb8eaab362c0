"""The command line, with a worker that keeps printing the type and a checksum of each `table[asset]`."""

import asyncio
import json
from hashlib import sha256

from driftwarden.agents.worker import Worker
from driftwarden.cli import main
from driftwarden.schemas.state import pack

run = Worker.run


def describe(state):
    return type(state).__name__, sha256(pack("state", state)).hexdigest()


async def print_tables(tables):
    while True:
        shown = {name: {asset: describe(table[asset]) for asset in table} for name, table in tables.items()}
        print("tables:", json.dumps(shown), flush=True)
        await asyncio.sleep(0.5)


async def run_and_print(worker):
    await asyncio.gather(run(worker), print_tables(worker.app.tables))


if __name__ == "__main__":
    Worker.run = run_and_print
    main()
