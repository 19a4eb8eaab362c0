"""Publishes recorded files to the sensors topic, marked as a replay.

A namespace that has live assets is refused. A namespace takes each recording once: to play one again, use
a new namespace.
"""

import argparse
import math
from collections import Counter
from typing import TYPE_CHECKING

from driftwarden.cli.options import add_input_options, add_kafka_options, load_settings
from driftwarden.errors import UserError
from driftwarden.stages.wording import counted

if TYPE_CHECKING:
    from driftwarden.schemas.records import Input


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--speed",
        type=speed,
        default=1.0,
        metavar="N|max",
        help="N times the recorded speed, or as fast as Kafka takes it (default: 1)",
    )
    add_kafka_options(parser)
    add_input_options(parser)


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

    from driftwarden.cli.reading import named_recordings, shown_rejects
    from driftwarden.pipeline.replay import replay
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

    with shown_rejects() as show, bar:
        replay(named_recordings(args, settings), settings, args.speed, show, count)
    if not sent:
        raise UserError("nothing could be published: `driftwarden inspect FILE` says how a file is read")
    what = ", ".join(counted(number, noun) for noun, number in sent.items())
    print(f"Published {what} of {counted(len(assets), 'asset')} to {settings.kafka.namespace}.sensors.")
