"""Takes back the regions that an asset has learned for new conditions. Its baseline stays as it was fitted.

The status lists the learned regions.
"""

import argparse

from driftwarden.cli.operating import add_command_options, give_command


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("asset", metavar="ASSET")
    add_command_options(parser)


def main(args: argparse.Namespace) -> None:
    give_command(args, "forget_regions")
    print(
        f"Asked the workers to forget the learned regions of {args.asset}. "
        "If they cannot, the rejects topic says why."
    )
