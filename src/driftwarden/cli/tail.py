"""Shows the latest alerts and follows new ones, or the same for diagnoses, status or rejects.

Times are the data's, in UTC. For status it shows every asset's present state, and then the changes.
"""

import argparse
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, get_args

import msgspec

from driftwarden.cli.lines import coloured, describe
from driftwarden.cli.options import add_config_option, add_kafka_options, load_settings
from driftwarden.errors import UserError
from driftwarden.report.staleness import is_stale, supersedes
from driftwarden.schemas.outputs import Alert, Diagnosis, Kind, Reject, Status
from driftwarden.stages.settings import matches

if TYPE_CHECKING:
    from driftwarden.connectors.kafka.subscriber import Received, Subscriber

_TOPICS = {"alerts": Alert, "diagnoses": Diagnosis, "status": Status, "rejects": Reject}
_SEARCHED = 10_000  # of each partition's latest messages, for those that pass the filters


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "topics", nargs="*", type=_topic, metavar="TOPIC", help=f"{', '.join(_TOPICS)} (default: alerts)"
    )
    add_kafka_options(parser)
    add_config_option(parser)
    parser.add_argument("--json", action="store_true", help="print JSON Lines")
    past = parser.add_mutually_exclusive_group()
    past.add_argument(
        "-n", "--last", type=int, default=20, metavar="N", help="begin with N lines (default: 20)"
    )
    past.add_argument("--all", action="store_true", help="begin with all that the topics hold")
    parser.add_argument("--no-follow", action="store_true", help="stop at the present")
    filters = parser.add_argument_group("filters")
    filters.add_argument("--asset", action="append", metavar="PATTERN", help="such as 'pump-*'; repeatable")
    filters.add_argument("--kind", action="append", choices=get_args(Kind), help="of alerts; repeatable")
    filters.add_argument(
        "--severity", type=int, default=0, metavar="N", help="the least, of alerts and status"
    )
    filters.add_argument("--live", action="store_true", help="leave out replays")


def main(args: argparse.Namespace) -> None:
    from driftwarden.connectors.kafka.reader import Start
    from driftwarden.connectors.kafka.subscriber import Subscriber

    settings = load_settings(args)
    logging.basicConfig(format="driftwarden: %(message)s")
    searched = max(args.last, _SEARCHED if args.asset or args.kind or args.severity or args.live else 0)
    starts = {
        kind: Start() if args.all or kind is Status else Start(last=searched)
        for kind in args.topics or [Alert]
    }
    with suppress(KeyboardInterrupt), Subscriber(settings.kafka, starts) as subscriber:
        if subscriber.absence and args.no_follow:
            raise UserError(subscriber.absence)
        if subscriber.absence:
            logging.warning(subscriber.absence)
        printer = _Printer(args, settings.bridges.stale_after)
        printer.show(_past(subscriber, args, settings.bridges.stale_after))
        while not args.no_follow:
            printer.show(subscriber.poll(0.2))
            printer.notice_staleness()


def _past(subscriber: "Subscriber", args: argparse.Namespace, stale_after: int) -> Iterator["Received"]:
    """The last few records, or all, and then each asset's present status."""
    latest: list[Received] = []
    present: dict[tuple[str, bool], Received] = {}
    statuses: dict[tuple[str, bool], Status] = {}
    while not subscriber.caught_up:
        for received in subscriber.poll(0.2):
            record = received.record
            if args.all:
                yield received
            elif not isinstance(record, Status):
                latest += [received] if _passes(received, args) else []
            elif supersedes(record, statuses.get(key := (record.asset, received.replay)), stale_after):
                present[key], statuses[key] = received, record
    latest.sort(key=lambda received: received.published)
    yield from latest[max(len(latest) - args.last, 0) :]
    yield from (present[key] for key in sorted(present))


def _passes(received: "Received", args: argparse.Namespace) -> bool:
    record = received.record
    assets = [record.asset or "", *(record.assets if isinstance(record, Alert) else ())]
    named = not args.asset or any(matches(asset, pattern) for asset in assets for pattern in args.asset)
    of_kind = not args.kind or not isinstance(record, Alert) or record.kind in args.kind
    severe = not isinstance(record, Alert | Status) or record.severity >= args.severity
    return named and of_kind and severe and not (args.live and received.replay)


class _Printer:
    def __init__(self, args: argparse.Namespace, stale_after: int) -> None:
        self._args, self._stale_after = args, stale_after
        self._colours = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        self._statuses: dict[tuple[str, bool], tuple[Received, object]] = {}  # with the gist last shown

    def show(self, batch: Iterable["Received"]) -> None:
        for received in batch:
            if _passes(received, self._args) and (line := self._line(received)):
                print(line)
        sys.stdout.flush()

    def notice_staleness(self) -> None:
        self.show([received for received, _ in self._statuses.values()])

    def _line(self, received: "Received") -> str | None:
        record, stale = received.record, False
        if self._args.json:
            marked = msgspec.to_builtins(record) | {"replay": True} if received.replay else record
            return msgspec.json.encode(marked).decode()
        if isinstance(record, Status):
            stale = not self._args.all and is_stale(record, self._stale_after)
            key, gist = (record.asset, received.replay), (record.state, record.severity, record.fault, stale)
            unchanged = key in self._statuses and self._statuses[key][1] == gist
            self._statuses[key] = received, gist
            if unchanged:
                return None
        line = ("[REPLAY] " if received.replay else "") + describe(record, stale)
        return coloured(line, record, stale) if self._colours else line


def _topic(name: str) -> type:
    if name not in _TOPICS:
        raise argparse.ArgumentTypeError(f"choose from {', '.join(_TOPICS)}")
    return _TOPICS[name]
