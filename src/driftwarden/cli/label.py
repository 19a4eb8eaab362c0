"""Says what an asset's state really was, so that the models learn from it. "normal" means healthy.

Giving the same --id again amends a label. Without --id, the asset and the times make one.
"""

import argparse
import re
import sys
import time
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from driftwarden.cli.lines import describe, printable
from driftwarden.cli.operating import known_assets, send, unknown_asset
from driftwarden.cli.options import add_config_option, add_file_options, add_kafka_options, load_settings
from driftwarden.errors import UserError
from driftwarden.pipeline.settings import Settings
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.times import to_micros

if TYPE_CHECKING:
    from driftwarden.schemas.records import Label


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("asset", nargs="?", metavar="ASSET")
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("label", nargs="?", metavar="CLASS", help="such as seal-leak, or normal")
    what.add_argument("--withdraw", action="store_true", help="take back the label with this --id")
    what.add_argument("--file", type=Path, metavar="FILE", help="send a file of labels, such as work orders")
    parser.add_argument(
        "--start", metavar="TIME", help="such as 2027-01-02T10:00Z, or a local time with --zone"
    )
    parser.add_argument("--end", metavar="TIME", help="a time, or `now` (default: the state goes on)")
    parser.add_argument("--id", metavar="ID", help="the label's name, such as a work order's number")
    add_kafka_options(parser)
    add_config_option(parser)
    add_file_options(parser)


def main(args: argparse.Namespace) -> None:
    settings = load_settings(args)
    labels = _from_file(args, settings) if args.file else [_from_options(args, settings)]
    known = known_assets(settings)
    if known is not None:
        unknown = sorted({label.asset for label in labels} - known.keys())
        if not (labels := [label for label in labels if label.asset in known]):
            raise UserError(unknown_asset(unknown[0], known, settings))
        for asset in unknown:
            print(f"Left out: {unknown_asset(asset, known, settings)}", file=sys.stderr)
    send(labels, settings)
    if args.file:
        print(f"Labels sent to {settings.kafka.namespace}.labels: {len(labels):,}.")
    else:
        what = "the withdrawal" if args.withdraw else f"the label {labels[0].label}"
        print(printable(f"Sent {what} for {args.asset}, with --id {labels[0].id}"))


def _from_options(args: argparse.Namespace, settings: Settings) -> "Label":
    from driftwarden.schemas.gateways.values import label_text
    from driftwarden.schemas.inputs import label_id
    from driftwarden.schemas.records import Label

    if not args.asset:
        raise UserError("name the asset")
    if not args.start and not (args.withdraw and args.id):
        raise UserError("give --id, or the label's --start and --end" if args.withdraw else "give --start")
    start = _time(args.start, "00:00", settings) if args.start else None
    end = _time(args.end, "23:59:59.999999", settings) if args.end else None
    label = None if args.withdraw else label_text(args.label)
    return Label(args.asset, args.id or label_id(args.asset, start, end), label, start, end)


def _time(text: str, clock_of_a_bare_date: str, settings: Settings) -> int:
    if text == "now":
        return time.time_ns() // 1000
    try:
        is_date = re.fullmatch(r"\d{4}-?\d\d-?\d\d", text)
        given = datetime.fromisoformat(f"{text}T{clock_of_a_bare_date}" if is_date else text)
    except ValueError:
        raise UserError(f"{text!r} is not a time such as 2027-01-02T10:00Z") from None
    if given.tzinfo is None:
        if not settings.files.zone:
            raise UserError(f"{text} has no zone: give --zone, such as UTC or Europe/Berlin")
        given = given.replace(tzinfo=ZoneInfo(settings.files.zone))
        if given.utcoffset() != given.replace(fold=1).utcoffset():
            raise UserError(f"the clocks change at {text}: add its offset from UTC, such as +01:00")
    return to_micros(given)


def _from_file(args: argparse.Namespace, settings: Settings) -> "list[Label]":
    from driftwarden.connectors.files.labels import read_labels

    if args.start or args.end or args.id:
        raise UserError("a --file gives its own times and ids")
    labels = []
    for label in read_labels(args.file, settings.files):
        if isinstance(label, Reject):
            print(describe(label), file=sys.stderr)
        elif not (asset := label.asset or args.asset or settings.files.asset):
            raise UserError(f"{args.file} has no `asset` column: name the asset before --file")
        elif args.asset in (None, asset):
            labels.append(replace(label, asset=asset))
    if not labels:
        raise UserError(f"{args.file} has no usable label" + (f" for {args.asset!r}" if args.asset else ""))
    return labels
