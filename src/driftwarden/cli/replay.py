"""Publishes recorded files to the sensors topic, marked as a replay.

A namespace that has live assets is refused. A namespace takes each recording once: to play one again, use
a new namespace.
"""

import argparse
import math
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from driftwarden.cli.file_options import add_file_options
from driftwarden.cli.settings import Settings, add_config_option, add_kafka_options, load_settings
from driftwarden.errors import UserError
from driftwarden.stages.wording import counted, some_of

if TYPE_CHECKING:
    from driftwarden.schemas.outputs import Reject
    from driftwarden.schemas.records import Input

_SHOWN_REJECTS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="exports or recordings")
    parser.add_argument(
        "--speed",
        type=speed,
        default=1.0,
        metavar="N|max",
        help="N times the recorded speed, or as fast as Kafka takes it (default: 1)",
    )
    parser.add_argument("--labels", type=Path, metavar="FILE", help="fault labels, such as work orders")
    add_kafka_options(parser)
    add_config_option(parser)
    add_file_options(parser)


def speed(text: str) -> float | None:
    """None is flat out."""
    if text.lower() == "max":
        return None
    try:
        if 0 < (multiple := float(text.removesuffix("x"))) < math.inf:
            return multiple
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is neither a number above 0 nor max")


def main(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    from driftwarden.cli.recordings import recordings
    from driftwarden.connectors.kafka.publisher import publish_paced
    from driftwarden.schemas.records import Samples, Waveform
    from driftwarden.schemas.times import iso

    settings = load_settings(args)
    sent: Counter[str] = Counter()
    assets = set()
    # Flat out, the share of the files that has been read is the progress. A paced replay reads far ahead.
    bar = tqdm(desc="Published", unit=" rows", disable=None if args.speed else True, leave=False, delay=0.5)

    def count(record: "Input") -> None:
        assets.add(record.asset)
        if isinstance(record, Samples | Waveform):
            rows, time = (
                (len(record.times), record.times[-1]) if isinstance(record, Samples) else (1, record.start)
            )
            sent["row" if isinstance(record, Samples) else "waveform"] += rows
            bar.set_postfix_str(f"at {iso(time)}", refresh=False)
            bar.update(rows)
        else:
            sent["label"] += 1

    with bar:
        records = _usable(recordings(args.files, args.labels, settings.files), settings)
        publish_paced(_with_labels_in_place(records), settings.kafka, args.speed, count)
    if not sent:
        raise UserError("nothing could be published: `driftwarden inspect FILE` says how a file is read")
    what = ", ".join(counted(number, noun) for noun, number in sent.items())
    print(f"Published {what} of {counted(len(assets), 'asset')} to {settings.kafka.namespace}.sensors.")


def _usable(records: "Iterable[Input | Reject]", settings: Settings) -> "Iterator[Input]":
    from driftwarden.cli.lines import describe
    from driftwarden.schemas.outputs import Reject
    from driftwarden.stages.ingest import admit

    refused = 0
    for record in records:
        refusal = record if isinstance(record, Reject) else admit(record, settings.ingest)
        if refusal:
            refused += 1
            if refused <= _SHOWN_REJECTS:
                print(describe(refusal), file=sys.stderr)
        elif not isinstance(record, Reject):
            yield record
    if refused:
        print(f"Left out {counted(refused, 'unusable record')}.", file=sys.stderr)


def _with_labels_in_place(records: "Iterable[Input]") -> "Iterator[Input]":
    """Holds each label until its asset's first samples. A worker waits only a minute for those."""
    from driftwarden.schemas.records import Label

    held: dict[str, list[Label]] = {}
    started = set()
    for record in records:
        if isinstance(record, Label) and record.asset not in started:
            held.setdefault(record.asset, []).append(record)
        else:
            started.add(record.asset)
            yield from held.pop(record.asset, ())
            yield record
    if held:
        print(
            f"Left out the labels of {some_of([*map(repr, held)])}: the files have no samples of them.",
            file=sys.stderr,
        )
