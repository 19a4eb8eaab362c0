"""Fits a fault model from a `label` column or a label file. The class `normal` means healthy."""

import argparse
import math
from pathlib import Path

from driftwarden.cli import options
from driftwarden.cli.lines import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="the model file to write")
    options.add_baseline_options(parser, "what is `normal` where it has no label")
    options.add_input_options(parser)


def main(args: argparse.Namespace) -> None:
    from driftwarden.cli.reading import named_recordings, progress_bar, shown_rejects
    from driftwarden.pipeline.training import train

    settings = options.load_settings(args)
    options.protect_inputs([*args.files, args.labels, args.config], [args.out])
    # Nothing else tells which labels match no rows, so every reject is shown.
    with shown_rejects(math.inf) as show, progress_bar("Training") as progress:
        model = train(named_recordings(args, settings), settings, args.out, show, progress)
    print(*map(printable, model.summary.splitlines()), f"Model: {args.out}", sep="\n")
