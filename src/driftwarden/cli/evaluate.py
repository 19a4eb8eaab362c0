"""Scores alerts and diagnoses against a ground truth. Time that the truth does not mention is healthy."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, get_args

import msgspec

from driftwarden.cli.lines import printable
from driftwarden.connectors.files.typed_lines import read_typed_lines
from driftwarden.errors import UserError
from driftwarden.schemas.outputs import Alert, Diagnosis, Kind, Status
from driftwarden.schemas.times import SECOND, Duration, iso, to_micros

if TYPE_CHECKING:
    from driftwarden.simulators.scoring import ClassScore, Outcome, Score

T = TypeVar("T", Diagnosis, Status)
_SHOWN = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results",
        type=Path,
        metavar="RESULTS",
        help="the folder that `run` wrote, or a file of alerts in JSON Lines",
    )
    parser.add_argument(
        "--truth", type=Path, required=True, metavar="FILE", help="from `simulate`, or any label file"
    )
    parser.add_argument(
        "--diagnoses", type=Path, metavar="FILE", help="(default: diagnoses.jsonl in the folder)"
    )
    parser.add_argument(
        "--kind", choices=get_args(Kind), default="drift", help="the alerts to score (default: drift)"
    )
    parser.add_argument(
        "--grace", metavar="DURATION", help="how long a machine may take to settle after an event"
    )
    parser.add_argument("--json", action="store_true", help="print all figures and outcomes as JSON")


def main(args: argparse.Namespace) -> None:
    from driftwarden.connectors.files.labels import read_truth
    from driftwarden.simulators.scoring import score

    def read(kind: type[T], name: str, given: Path | None = None) -> list[T]:
        path = given or args.results / name
        return read_typed_lines(path, kind) if given or path.is_file() else []

    alerts = read_typed_lines(args.results / "alerts.jsonl" if args.results.is_dir() else args.results, Alert)
    diagnoses, status = read(Diagnosis, "diagnoses.jsonl", args.diagnoses), read(Status, "status.jsonl")
    assets = sorted({record.asset for records in (alerts, diagnoses, status) for record in records})
    truth = [
        msgspec.structs.replace(entry, asset=asset)
        for entry in read_truth(args.truth)
        for asset in ([entry.asset] if entry.asset else assets)
    ]
    if truth and status and not {entry.asset for entry in truth} & set(assets):
        raise UserError(
            f"the truth is about other assets ({truth[0].asset!r}) than the results ({assets[0]!r})"
        )
    watched = {one.asset: (one.watched_since or one.time, one.time) for one in status}
    grace = Duration.parse(args.grace) if args.grace else 0
    result = score(truth, alerts, diagnoses, watched, args.kind, grace)
    if args.json:
        print(msgspec.json.encode(result).decode())
    else:
        print(*map(printable, describe_score(result)), sep="\n")


def describe_score(score: "Score") -> Iterator[str]:
    ranked = sorted(score.outcomes, key=lambda one: (one.delay is not None, one.is_typed_right is not False))
    yield from map(describe_outcome, ranked[:_SHOWN])
    for alert in score.false_alerts[:_SHOWN]:
        yield f"{iso(to_micros(alert.time))} {alert.asset}: false episode. {alert.message}"
    if max(len(score.outcomes), len(score.false_alerts)) > _SHOWN:
        yield "... and more, which --json lists"
    yield ""
    yield f"Found: {_share(score.found, score.events)}"
    if score.median_delay is not None:
        yield f"Median delay: {_duration(score.median_delay)}"
    if score.typed:
        yield f"Typed right: {_share(score.typed_right, score.typed)}"
    yield f"Extra raises within events: {score.extra_raises:,}"
    rate = (
        "" if score.false_per_asset_month is None else f" ({score.false_per_asset_month:.3g} per asset-month)"
    )
    healthy = f"{score.healthy_asset_months:.3g} healthy asset-months"
    yield f"False episodes: {score.false_episodes:,} in {healthy}{rate}"
    if score.diagnoses:
        yield f"Diagnoses: {_class_score(score.diagnoses)}"
        yield from (f"  {name}: {_class_score(own)}" for name, own in score.classes.items())


def describe_outcome(outcome: "Outcome") -> str:
    truth = outcome.truth
    what = " ".join(filter(None, (truth.drift_type, truth.label))) or "event"
    verdict = "missed"
    if outcome.delay is not None:
        verdict = f"found after {_duration(outcome.delay)}, as {outcome.drift_type or 'no type'}"
    return f"{iso(to_micros(truth.start))} {truth.asset}: {what} {verdict}"


def _duration(seconds: float) -> str:
    return str(Duration(seconds * SECOND)) if seconds else "0 s"


def _share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,}" + (f" ({part / whole:.1%})" if whole else "")


def _class_score(score: "ClassScore") -> str:
    return f"coverage {score.coverage:.1%}, right alone {score.single:.1%}, best class right {score.best:.1%}"
