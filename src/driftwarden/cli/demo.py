"""Simulates a few machines with known drift, trains fault models, and runs the pipeline on them."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--kafka",
        action="store_true",
        help="go through a local Apache Kafka and a Faust worker (needs Java 17 and Maven)",
    )
    parser.add_argument(
        "--out", type=Path, default=Path("out/demo"), metavar="DIR", help="(default: out/demo)"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="other noise (default: 0)")


def main(args: argparse.Namespace) -> None:
    from driftwarden.cli.showcase import show

    show(args.out.resolve(), abs(args.seed), args.kafka)
