"""Says how a file is read and audits each tag, or shows what the workers would make of a topic."""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from driftwarden.cli.draft import draft_lines
from driftwarden.cli.lines import printable
from driftwarden.cli.options import add_config_option, add_file_options, add_kafka_options, load_settings
from driftwarden.errors import UserError, writing
from driftwarden.pipeline.settings import Settings
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.times import SECOND, Duration
from driftwarden.stages.wording import describe_reject

if TYPE_CHECKING:
    from driftwarden.connectors.files.audit import TagAudit
    from driftwarden.connectors.files.conditions import Survey

_SHOWN_REJECTS = 10
_SHOWN_TAGS = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE", help="exports or recordings")
    parser.add_argument("--json", action="store_true", help="print a list with one object for each tag")
    parser.add_argument("--all", action="store_true", help="list every tag and every rejected line")
    parser.add_argument("--draft", type=Path, metavar="FILE", help="write settings that suit the data")
    parser.add_argument("--labels", type=Path, metavar="FILE", help="show how a label file is read")
    add_config_option(parser)
    add_file_options(parser)
    live = parser.add_argument_group("previewing a topic", "This joins no group and commits nothing.")
    live.add_argument("--topic", metavar="TOPIC", help="the sensors topic or a gateway's")
    live.add_argument("-n", "--last", type=int, default=20, metavar="N", help="messages (default: 20)")
    add_kafka_options(parser)


def main(args: argparse.Namespace) -> None:
    from driftwarden.cli.preview import record_lines
    from driftwarden.connectors.files.conditions import Survey
    from driftwarden.connectors.files.labels import read_labels

    if bool(args.files or args.labels) == bool(args.topic):
        raise UserError("name files, or a topic with --topic")
    if args.draft and args.draft.exists():
        raise UserError(f"{args.draft} exists already: choose another name for --draft")
    settings = load_settings(args)
    # With --json, the standard output holds nothing else.
    text = sys.stderr if args.json else sys.stdout

    def show(lines: Iterable[str]) -> None:
        for line in lines:
            print(printable(line), file=text)

    tags: list[TagAudit] = []
    survey = Survey()
    if args.topic:
        from driftwarden.pipeline.preview import topic_records

        heading, records = topic_records(args.topic, args.last, settings)
        show([heading, *record_lines(records)])
        tags = _audit_topic(records, settings)
    for path in args.files:
        lines, found = _audit_file(path, args, settings, survey)
        show(lines if args.json else [*lines, *_table(found, args.all), ""])
        tags += found
    if args.labels:
        show([str(args.labels), *record_lines(read_labels(args.labels, settings.files))])
    if args.json:
        tags.sort(key=lambda tag: not tag.count)
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(tags)) + b"\n")
    if args.draft:
        with writing(args.draft):
            args.draft.write_text(
                "".join(f"{line}\n" for line in draft_lines(tags, survey, settings)), encoding="utf-8"
            )
        show([f"Wrote {args.draft}. Check it, then give it to `run` or `worker` with --config."])


def _audit_topic(records: list, settings: Settings) -> list["TagAudit"]:
    from driftwarden.connectors.files.audit import Audit
    from driftwarden.schemas.records import Samples, Waveform

    audit = Audit()
    for record in records:
        if isinstance(record, Samples | Waveform):
            audit.add(record, settings.for_asset(record.asset).rows.no_data)
    return list(audit.results())


def _audit_file(
    path: Path, args: argparse.Namespace, settings: Settings, survey: "Survey"
) -> tuple[list[str], list["TagAudit"]]:
    from driftwarden.cli.reading import progress_bar
    from driftwarden.connectors.files.audit import Audit
    from driftwarden.connectors.files.names import asset_names
    from driftwarden.connectors.files.recording import read_recording
    from driftwarden.schemas.records import Samples

    name = asset_names(args.files)[args.files.index(path)]
    files = settings.files
    if len(args.files) > 1:
        files = msgspec.structs.replace(files, asset=files.asset or name)
    audit, notes, shown, rejected, labels = Audit(), list[str](), [], 0, Counter[str]()
    with progress_bar("Reading") as progress:
        for record in read_recording(path, files, progress, notes):
            if isinstance(record, Reject):
                rejected += 1
                if args.all or rejected <= _SHOWN_REJECTS:
                    shown.append(describe_reject(record))
            else:
                audit.add(record, settings.for_asset(record.asset).rows.no_data)
                if args.draft and isinstance(record, Samples):
                    survey.add(record, settings.for_asset(record.asset).rows.no_data)
                labels.update(record.labels or () if isinstance(record, Samples) else [record.label])
    if classes := [f"{label} ({count:,})" for label, count in labels.most_common(30) if label]:
        notes.append(f"classes: {', '.join(classes)}")
    if rejected > len(shown):
        shown.append(f"... and {rejected - len(shown):,} more damaged lines (--all lists them)")
    return [str(path), *(f"  {line}" for line in notes + shown)], list(audit.results())


def _table(tags: list["TagAudit"], everything: bool) -> Iterator[str]:
    shown = tags
    if not everything and len(tags) > _SHOWN_TAGS:
        chosen = set(map(id, sorted(tags, key=lambda tag: not tag.findings)[:_SHOWN_TAGS]))
        shown = [tag for tag in tags if id(tag) in chosen]
    by_asset = defaultdict(list)
    for tag in shown:
        by_asset[tag.asset].append(tag)
    width = min(40, max((len(tag.tag) for tag in shown), default=0))
    for asset, own in by_asset.items():
        times = [time[:19].replace("T", " ") for tag in own for time in (tag.first, tag.last) if time]
        yield ""
        yield f"  {asset}: {min(times)} to {max(times)} UTC" if times else f"  {asset}"
        yield f"  {'tag':<{max(width, 3)}} {'good':>11} {'min':>12} {'max':>12} {'step':>8}"
        for tag in own:
            low, high = ("" if value is None else f"{value:.6g}" for value in (tag.min, tag.max))
            step = _step(tag.usual_step) if tag.usual_step else ""
            cells = f"{tag.tag:<{max(width, 3)}} {tag.count:>11,} {low:>12} {high:>12} {step:>8}"
            yield f"  {cells}  {'; '.join(tag.findings.values())}".rstrip()
    if len(shown) < len(tags):
        yield f"  ... and {len(tags) - len(shown):,} more tags (--all lists them)"


def _step(seconds: float) -> str:
    return str(Duration(round(seconds * SECOND))) if seconds >= 0.001 else f"{seconds * SECOND:.0f} us"
