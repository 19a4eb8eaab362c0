"""Runs the pipeline over recorded files, without a broker.

Writes alerts.jsonl, diagnoses.jsonl, status.jsonl, rejects.jsonl and report.html.
"""

import argparse
from pathlib import Path

from driftwarden.cli.file_options import add_file_options
from driftwarden.cli.settings import add_config_option, add_model_options, load_settings
from driftwarden.errors import UserError

_SHOWN_ALERTS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="exports or recordings")
    parser.add_argument("--out", type=Path, default=Path("out"), metavar="DIR", help="(default: out)")
    add_model_options(parser)
    parser.add_argument("--labels", type=Path, metavar="FILE", help="fault labels, such as work orders")
    parser.add_argument("--truth", type=Path, metavar="FILE", help="known events, only to show in the report")
    add_config_option(parser)
    add_file_options(parser)


def main(args: argparse.Namespace) -> None:
    from driftwarden.cli.lines import describe, printable
    from driftwarden.cli.pipeline import run_pipeline
    from driftwarden.cli.recordings import recordings
    from driftwarden.connectors.files import read_truth

    if not args.labels:  # past rows are kept only for labels
        setattr(args, "set:drift.history_kib", 64)
    settings = load_settings(args)
    truth = read_truth(args.truth, settings.files) if args.truth else []
    results = run_pipeline(recordings(args.files, args.labels, settings.files), settings, args.out, truth)
    for alert in results.alerts[:_SHOWN_ALERTS]:
        print(describe(alert))
    if len(results.alerts) > _SHOWN_ALERTS:
        print(f"... and {len(results.alerts) - _SHOWN_ALERTS:,} more alerts in {args.out / 'alerts.jsonl'}")
    print(*map(printable, results.summary()), sep="\n")
    if not any(status.rows for status in results.status.values()):
        raise UserError("no rows could be used: `driftwarden inspect FILE` says how a file is read")
    print(f"Report: {args.out / 'report.html'}")
