"""Runs the pipeline over recorded files, without a broker.

Writes alerts.jsonl, diagnoses.jsonl, status.jsonl, rejects.jsonl, scores.parquet and report.html.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from driftwarden.cli.lines import describe, printable
from driftwarden.cli.options import add_input_options, add_model_options, load_settings, protect_inputs
from driftwarden.errors import UserError
from driftwarden.stages.wording import counted

if TYPE_CHECKING:
    from driftwarden.pipeline.results import Results

_SHOWN_ALERTS = 30
_SHOWN_ASSETS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("out"), metavar="DIR", help="(default: out)")
    add_model_options(parser)
    parser.add_argument("--truth", type=Path, metavar="FILE", help="known events, only to show in the report")
    add_input_options(parser)


def main(args: argparse.Namespace) -> None:
    from driftwarden.cli.reading import named_recordings, shown_rejects
    from driftwarden.connectors.files.labels import read_truth
    from driftwarden.pipeline.results import FILES
    from driftwarden.pipeline.run import run_pipeline

    if not args.labels:  # past rows are kept only for labels
        setattr(args, "set:drift.history_kib", 64)
    settings = load_settings(args)
    inputs = [*args.files, args.labels, args.truth, args.config, settings.model]
    protect_inputs(inputs + [own.model for _, own in settings.assets], [args.out / name for name in FILES])
    truth = read_truth(args.truth, settings.files) if args.truth else []
    with shown_rejects(listed_in=args.out / "rejects.jsonl") as show:
        results = run_pipeline(named_recordings(args, settings), settings, args.out, truth, on_reject=show)
    for alert in results.alerts[:_SHOWN_ALERTS]:
        print(describe(alert))
    if len(results.alerts) > _SHOWN_ALERTS:
        print(f"... and {len(results.alerts) - _SHOWN_ALERTS:,} more alerts in {args.out / 'alerts.jsonl'}")
    print(*map(printable, _summary(results)), sep="\n")
    if not any(status.rows for status in results.status.values()):
        raise UserError("no rows could be used: `driftwarden inspect FILE` says how a file is read")
    if all(status.state == "unwatched" for status in results.status.values()):
        raise UserError("no asset could be watched: see why above, and give another --baseline")
    print(f"Report: {args.out / 'report.html'}")


def _summary(results: "Results") -> Iterator[str]:
    """Lines on each asset's state at the end, worst first."""
    episodes = Counter(alert.asset for alert in results.alerts if alert.state == "raised")
    worst_first = sorted(results.status.values(), key=lambda s: (-s.severity, -episodes[s.asset]))
    for status in worst_first[:_SHOWN_ASSETS]:
        facts = [counted(status.rows, "row"), counted(episodes[status.asset], "episode")]
        facts += [
            f"{counted(count, 'update')} dropped ({reason})" for reason, count in status.dropped.items()
        ]
        if status.accuracy is not None:
            facts.append(f"running accuracy {status.accuracy:.1%}")
        if status.coverage is not None:
            labelled = counted(status.labelled_episodes, "labelled episode")
            facts.append(f"coverage {status.coverage:.1%} in {labelled}")
        yield f"{status.asset}: {', '.join(facts)}; ends as {status.state}. {status.message}"
        yield from (f"  {note}" for note in status.notes)
    if len(worst_first) > _SHOWN_ASSETS:
        yield f"... and {len(worst_first) - _SHOWN_ASSETS:,} more assets in {results.out / 'status.jsonl'}"
