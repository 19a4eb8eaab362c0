"""Fits a fault model from a `label` column or a label file. The class `normal` means healthy."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from driftwarden.cli.file_options import add_file_options
from driftwarden.cli.settings import Settings, add_config_option, load_settings
from driftwarden.errors import UserError

if TYPE_CHECKING:
    from driftwarden.schemas.outputs import Reject
    from driftwarden.schemas.records import Input
    from driftwarden.stages.diagnosis.model import FaultModel


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="exports or recordings")
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="the model file to write")
    parser.add_argument(
        "--labels", type=Path, metavar="FILE", help="a class for each time range, or for each whole file"
    )
    parser.add_argument(
        "--baseline",
        dest="set:drift.baseline",
        metavar="N",
        help="each asset's first N rows, or a duration such as 30d, are `normal` where they have no label",
    )
    add_config_option(parser)
    add_file_options(parser)


def main(args: argparse.Namespace) -> None:
    from driftwarden.cli.lines import printable
    from driftwarden.cli.recordings import recordings

    settings = load_settings(args)
    if any(path and args.out.resolve() == path.resolve() for path in (*args.files, args.labels, args.config)):
        raise UserError(f"--out would overwrite the input {args.out}")
    model = train(recordings(args.files, args.labels, settings.files), settings, args.out)
    print(*map(printable, model.summary().splitlines()), f"Model: {args.out}", sep="\n")


def train(records: Iterable["Input | Reject"], settings: Settings, out: Path) -> "FaultModel":
    from tqdm import tqdm

    from driftwarden.cli.lines import printable
    from driftwarden.cli.recordings import progress_bar
    from driftwarden.cli.results import describe_reject
    from driftwarden.schemas.outputs import Reject
    from driftwarden.stages.diagnosis.model import FaultModel
    from driftwarden.stages.labels.recorded import labelled_runs

    def usable() -> Iterable["Input"]:
        for record in records:
            if isinstance(record, Reject):
                report(record)
            else:
                yield record

    def report(reject: Reject) -> None:
        tqdm.write(printable(describe_reject(reject)), sys.stderr)

    runs, problems = labelled_runs(usable(), settings.for_asset)
    for problem in problems:
        report(problem)
    if not runs:
        raise UserError("no row has a label: give the files a `label` column, or use --labels FILE")
    with progress_bar("Training") as bar:
        diagnosis = settings.for_asset(runs[0].asset).diagnosis
        model = FaultModel.fit(runs, diagnosis, lambda share: bar.update(share - bar.n))
    out.parent.mkdir(parents=True, exist_ok=True)
    partial = out.with_name(out.name + ".partial")  # a worker that starts now must not find half a model
    partial.write_bytes(model.to_bytes())
    partial.replace(out)
    return model
