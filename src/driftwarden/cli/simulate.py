"""Writes a simulated stream and its ground truth, to a file or to Kafka.

For NAME.csv or NAME.jsonl the truth goes to NAME.truth.jsonl, and late labels to NAME.labels.csv.
"""

import argparse
import shutil
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from driftwarden.cli.options import add_config_option, add_kafka_options, load_settings, protect_inputs
from driftwarden.cli.replay import speed
from driftwarden.errors import UserError
from driftwarden.pipeline.settings import convert, read_toml
from driftwarden.schemas.times import SECOND

if TYPE_CHECKING:
    from driftwarden.schemas.records import Input
    from driftwarden.simulators.scenario import Scenario

PRESETS = {
    "tep": "a chemical plant like the Tennessee Eastman process",
    "compressor": "two years of an air compressor that follows its load and the seasons",
    "bearing": "a bearing's vibration at 102.4 kHz",
    "table4": "the CDMP paper's bearing rig under changes of speed",
    "table5": "the same under a growing defect",
    "table1": "the CDMP paper's two Gaussians",
    "sea": "SEA concepts",
    "hyperplane": "a turning hyperplane",
    "randomtree": "recurring random trees",
}
_SOME_DIRT = {"gaps": 0.01, "frozen": 0.02, "late": 0.01, "repeated": 0.01}
_MOST_ASSETS = 100_000
_MOST_PACED_BLOCKS = 2000  # pacing can read ahead a block of each of this many assets


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = "; ".join(f"{name}: {summary}" for name, summary in PRESETS.items())
    parser.add_argument("what", metavar="WHAT", help=f"a scenario file in TOML, or one of these. {kinds}")
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="(default: WHAT.csv, or WHAT.jsonl for vibration)"
    )
    parser.add_argument("--truth", type=Path, metavar="FILE", help="where the ground truth goes")
    parser.add_argument("--seed", type=int, metavar="N", help="(default: 0)")
    parser.add_argument("--assets", type=_count, metavar="N", help="this many of each machine")
    parser.add_argument("--rows", type=_count, metavar="N", help="of each asset; for vibration, its messages")
    parser.add_argument("--start", metavar="TIME", help="of the first row: `now`, or ISO 8601 with a zone")
    parser.add_argument("--sample-rate", type=int, metavar="HZ", help="of vibration (default: 102400)")
    parser.add_argument(
        "--dirt", action="store_true", help="add gaps, frozen tags, and late and repeated messages"
    )
    parser.add_argument("--label-delay", metavar="DURATION", help="report each fault this long after its end")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--healthy", action="store_true", help="leave the drifts out")
    instead.add_argument(
        "--training", action="store_true", help="give labelled runs of each fault, for `train`"
    )
    add_kafka_options(parser)
    parser.add_argument(
        "--speed",
        type=speed,
        default=argparse.SUPPRESS,
        metavar="N|max",
        help="publish to Kafka, at N times real time (default: max)",
    )
    parser.add_argument(
        "--rate", type=_count, metavar="N", help="publish to Kafka, at N rows a second in all"
    )
    add_config_option(parser)


def main(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    from driftwarden.schemas.records import Samples, Waveform
    from driftwarden.simulators import late_labels, stream, truth
    from driftwarden.simulators.writing import suffixes, write_labels, write_stream, write_truth

    scenario = _scenario(args)
    out = args.out or Path(Path(args.what).stem + "-training" * args.training + suffixes(scenario)[0])
    rows = sum(machine.count * machine.rows * machine.messages for machine in scenario.machines)
    bar = tqdm(total=rows, unit=" rows", delay=1, leave=False, disable=None)

    def count(record: "Input") -> Any:
        bar.update(len(record.times) if isinstance(record, Samples) else isinstance(record, Waveform))
        return record

    kafka_options = vars(args)["set:kafka.brokers"], vars(args)["set:kafka.namespace"], args.config, args.rate
    truth_path, events = args.truth or out.with_suffix(".truth.jsonl"), truth(scenario)
    labels_path = out.with_suffix(".labels.csv")
    inputs = [args.config, None if args.what in PRESETS else Path(args.what)]
    protect_inputs(inputs, [out, truth_path, labels_path])
    with bar:
        if any(kafka_options) or "speed" in args:
            from driftwarden.connectors.kafka.clients import check_reachable
            from driftwarden.connectors.kafka.publisher import publish_paced

            kafka, multiple = load_settings(args).kafka, _speed(args, scenario)
            check_reachable(kafka)
            write_truth(truth_path, events)  # first, as a paced stream is often stopped early
            is_large = sum(machine.count for machine in scenario.machines) > _MOST_PACED_BLOCKS
            publish_paced(stream(scenario, single_rows=is_large and bool(multiple)), kafka, multiple, count)
            place = f"{kafka.namespace}.sensors at {kafka.brokers}"
        else:
            _check_room(out, scenario)
            write_stream(out, scenario, map(count, stream(scenario)))
            write_truth(truth_path, events)
            place = f"{out} ({out.stat().st_size / 1e6:,.1f} MB)"
            if labels := late_labels(scenario):
                write_labels(labels_path, labels)
                place += f", and their labels to {labels_path}"
    print(f"Wrote {rows:,} simulated rows to {place}.")
    print(f"Ground truth ({len(events):,} drifts): {truth_path}")


def _scenario(args: argparse.Namespace) -> "Scenario":
    """Goes through the scenario's table, so that options are checked as a file's keys are."""
    import msgspec

    from driftwarden.simulators.presets import preset, training_runs
    from driftwarden.simulators.scenario import Scenario

    def tables(machines: tuple[Any, ...]) -> list[dict[str, Any]]:
        return msgspec.to_builtins(list(machines), enc_hook=lambda duration: f"{duration / 1000:.3f}ms")

    if (args.assets or 1) > _MOST_ASSETS:
        raise UserError(f"--assets can be at most {_MOST_ASSETS:,}")
    if args.what in PRESETS:
        machines = preset(args.what, abs(args.seed or 0), args.assets or 1, args.rows)
        table: dict[str, Any] = {"machines": tables(machines)}
    elif Path(args.what).is_file():
        table = read_toml(Path(args.what))
        convert(table, Scenario)
        for machine in table["machines"]:
            machine |= _given(count=args.assets, length=args.rows)
    else:
        raise UserError(f"{args.what} is neither a scenario file nor one of {', '.join(PRESETS)}")
    start = datetime.now(UTC).replace(microsecond=0) if args.start == "now" else args.start
    dirt = _SOME_DIRT if args.dirt else None
    table |= _given(seed=args.seed, start=start, label_delay=args.label_delay, dirt=dirt)
    for machine in table["machines"]:
        rate = args.sample_rate if machine["kind"] == "bearing" else None
        machine |= _given(rate=rate, drifts=[] if args.healthy else None)
    if args.training:
        table |= {"machines": tables(training_runs(convert(table, Scenario).machines[0])), "labelled": True}
    return convert(table, Scenario)


def _given(**keys: Any) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}


def _count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _speed(args: argparse.Namespace, scenario: "Scenario") -> float | None:
    if args.out:
        raise UserError(
            "a stream goes to a file (--out) or to Kafka (--brokers, --speed, --rate), not to both"
        )
    if args.rate and "speed" in args:
        raise UserError("give --speed or --rate, not both")
    if args.rate:
        return args.rate / sum(m.count * m.messages * SECOND / m.step for m in scenario.machines)
    return getattr(args, "speed", None)


def _check_room(out: Path, scenario: "Scenario") -> None:
    """Vibration fills a disk quickly: in a file, three samples take 16 bytes."""
    from driftwarden.simulators.scenario import Bearing

    rigs = [machine for machine in scenario.machines if isinstance(machine, Bearing)]
    size = sum(rig.count * rig.rows * rig.messages * rig.samples for rig in rigs) * 16 / 3
    free = shutil.disk_usage(next(folder for folder in out.resolve().parents if folder.exists())).free
    if size > free:
        raise UserError(
            f"{out} would take {size / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free: "
            "lower --assets, --rows or --sample-rate"
        )
