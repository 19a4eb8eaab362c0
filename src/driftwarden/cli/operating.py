"""What `label`, `accept`, `forget` and `shelve` share."""

import argparse
import difflib
import getpass
import sys
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from driftwarden.cli.options import add_config_option, add_kafka_options, load_settings
from driftwarden.errors import UserError
from driftwarden.pipeline.settings import Settings

if TYPE_CHECKING:
    from driftwarden.schemas.outputs import Status
    from driftwarden.schemas.records import Command, Label


def add_command_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--by", metavar="NAME", help="who gives the command (default: your user name)")
    parser.add_argument(
        "--note", default="", metavar="TEXT", help="why, for the record on the commands topic"
    )
    add_kafka_options(parser)
    add_config_option(parser)


def give_command(args: argparse.Namespace, action: Any, duration: int | None = None) -> "Command":
    """Refuses an asset that the workers do not know: they would only say so on the rejects topic."""
    from driftwarden.schemas.records import Command

    settings = load_settings(args)
    command = Command(args.asset, action, time.time_ns() // 1000, duration, args.by or _user(), args.note)
    known = known_assets(settings)
    if known is not None and args.asset not in known:
        raise UserError(unknown_asset(args.asset, known, settings))
    send([command], settings)
    return command


def send(records: "Sequence[Label | Command]", settings: Settings) -> None:
    """Sends nothing unless all are within the limits."""
    from driftwarden.connectors.kafka.publisher import Publisher
    from driftwarden.stages.ingest import admit

    for record in records:
        if refusal := admit(record, settings.ingest):
            raise UserError(refusal.reason)
    with Publisher(settings.kafka) as publisher:
        for record in records:
            publisher.publish(record)


def known_assets(settings: Settings) -> "dict[str, Status] | None":
    """None if the status cannot be read: the right to write labels or commands is enough to send them."""
    from driftwarden.connectors.kafka.clients import check_reachable
    from driftwarden.connectors.kafka.subscriber import present_status

    check_reachable(settings.kafka)
    try:
        return present_status(settings.kafka)
    except UserError as error:
        print(f"The asset's name is not checked: {error}", file=sys.stderr)
        return None


def unknown_asset(asset: str, known: Collection[str], settings: Settings) -> str:
    close = difflib.get_close_matches(asset, known, 1)
    hint = f"did you mean {close[0]!r}?" if close else "check the name and --namespace"
    return f"no worker has reported an asset {asset!r} in the namespace {settings.kafka.namespace}: {hint}"


def _user() -> str:
    with suppress(OSError, KeyError):  # a container's user may have no name
        return getpass.getuser()
    return ""
