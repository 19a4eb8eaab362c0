"""Runs benchmarks, each in a process of its own and on one thread. Each prints a page of Markdown."""

import argparse
import os
import platform
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


def main():
    known = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(known)} (default: all)")
    parser.add_argument("--write", action="store_true", help="replace the pages in docs/benchmarks/")
    args = parser.parse_args()
    if unknown := set(args.names) - set(known):
        parser.error(f"no benchmark named {', '.join(unknown)}")
    failed = [name for name in args.names or known if not measure(name, args.write)]
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


def measure(name, write):
    page = (
        f"# Benchmark: {name}\n\nWritten by `python -m benchmarks {name} --write` on {os.cpu_count()} cores "
        f"({processor()}), with Python {platform.python_version()}.\n\n"
    )
    print(page, end="", flush=True)
    command = [sys.executable, "-m", f"benchmarks.bench_{name}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | ONE_THREAD) as child:
        for line in child.stdout:
            print(line, end="", flush=True)
            page += line
    if write and child.returncode == 0:
        folder = HERE.parent / "docs" / "benchmarks"
        folder.mkdir(exist_ok=True)
        (folder / f"{name}.md").write_text(page.rstrip() + "\n")
    return child.returncode == 0


def processor():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine())


main()
