"""Makes an asset's present behaviour part of its baseline, as after a repair or a new set point.

The open drift episode is cleared with the reason "accepted".
"""

import argparse

from driftwarden.cli.operating import add_command_options, give_command


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("asset", metavar="ASSET")
    parser.add_argument("--undo", action="store_true", help="take back the asset's last acceptance")
    add_command_options(parser)


def main(args: argparse.Namespace) -> None:
    give_command(args, "undo_accept" if args.undo else "accept")
    wish = "undo the last acceptance for" if args.undo else "accept the present behaviour of"
    print(f"Asked the workers to {wish} {args.asset}. If they cannot, the rejects topic says why.")
