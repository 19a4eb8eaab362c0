"""What the benchmarks share: public data, timing and tables."""

import os
import sys
import time
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("driftwarden"))


def data_folder():
    folder = os.environ.get("DRIFTWARDEN_DATA")
    if not folder:
        raise SystemExit("set DRIFTWARDEN_DATA to the folder of public data sets (see docs/benchmarks.md)")
    return Path(folder)


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def table(title, method, header, rows):
    """Prints one section of a benchmark's page."""
    print(f"## {title}\n\n{method}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(_cell, row)) + " |")
    print(flush=True)


def _cell(value):
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 1000 or value == int(value) else f"{value:.4g}"
