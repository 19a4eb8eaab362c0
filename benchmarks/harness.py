"""What the benchmarks share: public data, peers' environments, timing and tables."""

import os
import subprocess
import sys
import time
import venv
from pathlib import Path

from platformdirs import user_cache_path

COMMAND = str(Path(sys.executable).with_name("driftwarden"))


def data_folder():
    folder = os.environ.get("DRIFTWARDEN_DATA")
    if not folder:
        raise SystemExit("set DRIFTWARDEN_DATA to the folder of public data sets (see docs/benchmarks.md)")
    return Path(folder)


def peer_python(peer, *others):
    """The interpreter of an environment of a peer's own, which is installed on first use."""
    folder = user_cache_path("driftwarden") / f"bench-{peer.replace('==', '-')}"
    python, done = folder / "bin" / "python", folder / "installed"
    if not done.exists():
        print(f"Installing {peer} into {folder}", file=sys.stderr)
        venv.create(folder, clear=True, with_pip=True)
        command = [python, "-I", "-m", "pip", "install", "--quiet", peer, *others]
        subprocess.run(command, check=True, stdout=sys.stderr)
        done.touch()
    return python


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
