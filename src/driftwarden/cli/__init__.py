"""The command line. Each command is a module with `add_arguments(parser)` and `main(args)`.

A command imports what is slow to load inside its `main`, so that `--help` answers at once.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from driftwarden.errors import UserError

# The matrices are small, and results must not depend on the number of threads.
ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1")
COMMANDS = {
    "demo": "run the whole pipeline on simulated machines",
    "inspect": "say how a file or topic is read, and audit each tag",
    "run": "run the pipeline over files, without a broker",
    "train": "fit a fault model from labelled files",
    "simulate": "write a stream and its ground truth to a file or to Kafka",
    "evaluate": "score alerts and diagnoses against a ground truth",
    "broker": "run a single-node Apache Kafka on loopback",
    "topics": "print the topics and access rights that the workers need",
    "worker": "run the Faust agents",
    "replay": "publish a recording to Kafka",
    "tail": "follow alerts, diagnoses, status or rejects",
    "dashboard": "serve a live view of the fleet",
    "label": "say what an asset's state really was",
    "accept": "make an asset's present behaviour part of its baseline",
    "forget": "take back the regions that an asset has learned for new conditions",
    "shelve": "silence an asset's alerts for a time",
    "bridge": "forward alerts and status to MQTT or OPC UA",
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        print("driftwarden", import_module("importlib.metadata").version("driftwarden"))
        parser.exit()


def main(words: Sequence[str] | None = None) -> None:
    os.environ.update(ONE_THREAD)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the terminal's encoding
    words = sys.argv[1:] if words is None else words
    parser = argparse.ArgumentParser(
        prog="driftwarden",
        description="Drift alerts and fault classes for industrial sensor streams.",
        epilog="`driftwarden COMMAND --help` describes a command. Start with `driftwarden demo`.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        if words and words[0] == name:
            module = import_module(f"driftwarden.cli.{name}")
            command.description = module.__doc__
            command.set_defaults(command=module.main)
            module.add_arguments(command)
    args = parser.parse_args(words or ["--help"])
    try:
        args.command(args)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UserError, OSError) as error:
        sys.exit(f"driftwarden: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
