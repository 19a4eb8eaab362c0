"""Holds back an asset's alerts for a time, as during maintenance.

The asset is still watched, and episodes that are open when the shelving ends are published then.
"""

import argparse

from driftwarden.cli.operating import add_command_options, give_command
from driftwarden.schemas.times import Duration, to_datetime


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("asset", metavar="ASSET")
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("duration", nargs="?", metavar="DURATION", help="such as 90min, 8h or 2d")
    what.add_argument("--end", action="store_true", help="end the shelving now")
    add_command_options(parser)


def main(args: argparse.Namespace) -> None:
    if args.end:
        give_command(args, "unshelve")
        print(f"Asked the workers to end the shelving of {args.asset}.")
    else:
        duration = int(Duration.parse(args.duration))
        until = to_datetime(give_command(args, "shelve", duration).time + duration)
        print(f"Asked the workers to shelve {args.asset} until {until:%Y-%m-%d %H:%M} UTC.")
